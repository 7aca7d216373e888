"""Builds a ready agent from its file."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from dfah._files import Document
from dfah._ready.agent import ReadyAgent
from dfah._ready.functions import Tool, load_tool
from dfah._ready.setup import Setup, ToolEntry
from dfah._runtime.loading import find_modules_in
from dfah.suite import Suite
from dfah_protocol.errors import ConfigurationError, OptionalDependencyError
from dfah_protocol.redaction import remember_secret

if TYPE_CHECKING:
    from dfah._ready.chat import Endpoint


def load_ready_agent(reference: str, *, to_run: bool) -> ReadyAgent:
    return ready_agent_from(Document.read(Path(reference).expanduser()), to_run=to_run)


def ready_agent_from(document: Document, *, to_run: bool) -> ReadyAgent:
    setup, folder = document.fit(Setup), document.path.parent
    find_modules_in(folder)
    tools = [_tool(document, position, entry) for position, entry in enumerate(setup.tools)]
    suite = None
    if setup.suite is not None:
        beside = folder / setup.suite
        suite = Suite.load(beside if beside.exists() else setup.suite)
    endpoint = _endpoint(document, setup) if to_run else None
    try:
        return ReadyAgent(setup, tools, suite, endpoint)
    except (ValueError, ConfigurationError) as error:
        raise document.error((), str(error).removeprefix("Manifest: ")) from None


def _tool(document: Document, position: int, entry: str | ToolEntry) -> Tool:
    try:
        return load_tool(ToolEntry(function=entry) if isinstance(entry, str) else entry)
    except (ValueError, ConfigurationError) as error:
        raise document.error(("tools", position), str(error)) from None


def _endpoint(document: Document, setup: Setup) -> "Endpoint":
    key = None
    if setup.api_key_env is not None:
        if not (key := os.environ.get(setup.api_key_env, "").strip()):
            # A name with lower-case letters may well be the key itself.
            name = setup.api_key_env if setup.api_key_env.isupper() else "that it names"
            raise document.error(("api_key_env",), f"the variable {name} is not set; export it")
        remember_secret(key)
    try:
        from dfah._ready.chat import Endpoint
    except ModuleNotFoundError:
        raise OptionalDependencyError(
            "a ready agent needs the OpenAI SDK: pip install openai"
        ) from None
    return Endpoint(setup.base_url, key)
