"""Which environment variables set up each kind of bucket.

An agent may use the same cloud as the store. So each usual variable has a twin with the prefix
DFAH_STORE_, which no SDK reads, and which goes before the usual one.
"""

import os
from typing import NamedTuple

OWN_PREFIX = "DFAH_STORE_"


def variable_for(*usual: str) -> str | None:
    """The variable that decides a setting, given its usual names in order of precedence."""
    own = (OWN_PREFIX + name for name in usual if os.environ.get(OWN_PREFIX + name, "").strip())
    return next(own, None) or next((name for name in usual if name in os.environ), None)


class Service(NamedTuple):
    family: str
    usual_credentials: tuple[str, ...]
    # In order of precedence.
    endpoint_variables: tuple[str, ...]
    # Each with the name that obstore gives it in a credential.
    secret_variables: dict[str, str]

    def endpoint_variable(self) -> str | None:
        return variable_for(*self.endpoint_variables)

    def own_settings(self) -> dict[str, str]:
        """What is set for the store alone, by its usual name. An empty value is no setting."""
        return {
            name.removeprefix(OWN_PREFIX): text.strip()
            for name, text in os.environ.items()
            if name.startswith(OWN_PREFIX + self.family) and text.strip()
        }

    @property
    def credentials(self) -> str:
        """The variables to check when access fails."""
        is_own = self.own_settings().keys() & {*self.usual_credentials, *self.secret_variables}
        return " and ".join(OWN_PREFIX * bool(is_own) + name for name in self.usual_credentials)


SERVICES = {
    "s3": Service(
        "AWS_",
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
        ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
        {
            "AWS_ACCESS_KEY_ID": "access_key_id",
            "AWS_SECRET_ACCESS_KEY": "secret_access_key",
            "AWS_SESSION_TOKEN": "token",
        },
    ),
    "gs": Service(
        "GOOGLE_",
        ("GOOGLE_APPLICATION_CREDENTIALS",),
        ("GOOGLE_BASE_URL",),
        {"GOOGLE_BEARER_TOKEN": "token"},
    ),
    "az": Service(
        "AZURE_",
        ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY"),
        ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
        {"AZURE_STORAGE_ACCOUNT_KEY": "access_key", "AZURE_STORAGE_SAS_TOKEN": "sas_token"},
    ),
}
