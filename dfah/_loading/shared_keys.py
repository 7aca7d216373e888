"""Looks up what the keys of any agent file refer to."""

import os

from dfah._files import Document
from dfah._files.shapes import Where
from dfah.suite import Suite
from dfah_protocol.redaction import remember_secret
from dfah_worker.agents.settings import AgentSettings, ModelSettings


def suite_of(document: Document, settings: AgentSettings) -> Suite | None:
    if settings.suite is None:
        return None
    beside = document.path.parent / settings.suite
    return Suite.load(beside if beside.exists() else settings.suite)


def secret_in(document: Document, where: Where, variable: str) -> str:
    """The value of a variable that the file names. It is masked in logs from now on."""
    if not (secret := os.environ.get(variable, "").strip()):
        # A name with lower-case letters may well be the secret itself.
        name = variable if variable.isupper() else "that it names"
        raise document.error(where, f"the variable {name} is not set; export it")
    remember_secret(secret)
    return secret


def api_key_of(document: Document, settings: ModelSettings) -> str | None:
    variable = settings.api_key_env
    return None if variable is None else secret_in(document, ("api_key_env",), variable)
