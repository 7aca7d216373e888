"""Looks up what the keys of any agent file refer to."""

import os
from dataclasses import replace
from typing import Any

from dfah._files import Document
from dfah._files.shapes import Where
from dfah._files.text import normal_name
from dfah._loading.modules import find_modules_in, import_object
from dfah.suite import Suite
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.redaction import remember_secret
from dfah_worker.agents.settings import AgentSettings, ModelSettings
from dfah_worker.state.hooks import HOOK_PARAMETERS, Hooks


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


def hooks_of(document: Document) -> Hooks | None:
    own = {key: value for key, value in document.value.items() if normal_name(key) == "hooks"}
    if (named := replace(document, value=own).fit(AgentSettings).hooks) is None:
        return None
    find_modules_in(document.path.parent)
    functions: dict[str, Any] = {}
    for name in HOOK_PARAMETERS:
        if (reference := getattr(named, name)) is not None:
            try:
                functions[name] = import_object(reference)
            except ConfigurationError as error:
                raise document.error((*own, name), str(error)) from None
    try:
        return Hooks(**functions, timeout_s=named.timeout_s) if functions else None
    except ConfigurationError as error:
        raise document.error(tuple(own), str(error)) from None
