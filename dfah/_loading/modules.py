"""Imports what a user names as `module:name`."""

import os
import sys
import traceback
from importlib import import_module

from dfah_protocol.errors import ConfigurationError, DFAHError
from dfah_protocol.log import log
from dfah_worker.mcp_tools.clients import watch_import


class AgentImportError(ConfigurationError):
    """What `--agent` names cannot be loaded."""


def find_modules_in(folder: str | os.PathLike[str]) -> None:
    if (absolute := os.path.abspath(folder)) not in sys.path:
        sys.path.insert(0, absolute)


def import_object(reference: str) -> object:
    """Import `module:name`. Modules in the current folder are found."""
    module_name, _, attribute = reference.rpartition(":")
    if not module_name or not attribute:
        raise AgentImportError(f"{reference!r} must look like module:name")
    module_name = module_name.removesuffix(".py").removeprefix("./").replace("/", ".")
    find_modules_in(".")
    try:
        if module_name not in sys.modules:
            watch_import(module_name)
        found: object = import_module(module_name)
    except ModuleNotFoundError as error:
        if f"{module_name}.".startswith(f"{error.name}."):
            cause = f"there is no module {error.name!r} in this folder or environment"
        else:
            cause = f"it needs the module {error.name!r}; install that in this environment"
        raise AgentImportError(f"cannot import {reference}: {cause}") from None
    except DFAHError as error:
        raise AgentImportError(f"cannot import {reference}: {error}") from None
    except Exception as error:
        log.error("import_failed", reference=reference, exception=traceback.format_exc().rstrip())
        raise AgentImportError(
            f"cannot import {reference}: {type(error).__name__}: {error}"
        ) from None
    for name in attribute.split("."):
        if not hasattr(found, name):
            raise AgentImportError(f"module {module_name!r} has no {attribute!r}")
        found = getattr(found, name)
    return found


def is_file(reference: str) -> bool:
    return reference.lower().endswith((".yaml", ".yml", ".json"))
