"""Builds a ready agent from its file."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from dfah._files import Document
from dfah._loading.modules import find_modules_in, import_object
from dfah.suite import Suite
from dfah_protocol.errors import ConfigurationError, OptionalDependencyError
from dfah_protocol.redaction import remember_secret
from dfah_worker.agents.ready.agent import ReadyAgent
from dfah_worker.agents.ready.functions import Tool, make_tool
from dfah_worker.agents.ready.settings import ReadyAgentSettings, ToolEntry

if TYPE_CHECKING:
    from dfah_worker.agents.ready.chat import ChatClient


def load_ready_agent(reference: str, *, to_run: bool) -> ReadyAgent:
    return ready_agent_from(Document.read(Path(reference).expanduser()), to_run=to_run)


def ready_agent_from(document: Document, *, to_run: bool) -> ReadyAgent:
    settings, folder = document.fit(ReadyAgentSettings), document.path.parent
    find_modules_in(folder)
    tools = [_tool(document, position, entry) for position, entry in enumerate(settings.tools)]
    suite = None
    if settings.suite is not None:
        beside = folder / settings.suite
        suite = Suite.load(beside if beside.exists() else settings.suite)
    endpoint = _client(document, settings) if to_run else None
    try:
        return ReadyAgent(settings, tools, suite, endpoint)
    except (ValueError, ConfigurationError) as error:
        raise document.error((), str(error).removeprefix("Manifest: ")) from None


def _tool(document: Document, position: int, entry: str | ToolEntry) -> Tool:
    try:
        named = ToolEntry(function=entry) if isinstance(entry, str) else entry
        return make_tool(named, import_object(named.function))
    except (ValueError, ConfigurationError) as error:
        raise document.error(("tools", position), str(error)) from None


def _client(document: Document, settings: ReadyAgentSettings) -> "ChatClient":
    key = None
    if settings.api_key_env is not None:
        if not (key := os.environ.get(settings.api_key_env, "").strip()):
            # A name with lower-case letters may well be the key itself.
            name = settings.api_key_env if settings.api_key_env.isupper() else "that it names"
            raise document.error(("api_key_env",), f"the variable {name} is not set; export it")
        remember_secret(key)
    try:
        from dfah_worker.agents.ready.chat import ChatClient
    except ModuleNotFoundError:
        raise OptionalDependencyError(
            "a ready agent needs the OpenAI SDK: pip install openai"
        ) from None
    return ChatClient(settings.base_url, key)
