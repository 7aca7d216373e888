"""Builds a ready agent from its file."""

from typing import TYPE_CHECKING

from dfah._files import Document
from dfah._loading.modules import find_modules_in, import_object
from dfah._loading.shared_keys import api_key_of, suite_of
from dfah_protocol.errors import ConfigurationError
from dfah_worker.agents.ready.agent import ReadyAgent
from dfah_worker.agents.ready.code_tool import code_tool
from dfah_worker.agents.ready.functions import Tool, make_tool
from dfah_worker.agents.ready.settings import CODE_TOOL, ReadyAgentSettings, ToolEntry

if TYPE_CHECKING:
    from dfah_worker.agents.ready.chat import ChatClient


def agent_from(document: Document, *, to_run: bool) -> ReadyAgent:
    settings, folder = document.fit(ReadyAgentSettings), document.path.parent
    find_modules_in(folder)
    tools = [_tool(document, position, entry) for position, entry in enumerate(settings.tools)]
    suite = suite_of(document, settings)
    endpoint = client_for(document, settings) if to_run else None
    toolbox = None
    if settings.mcp_servers:
        from dfah._loading.mcp_servers import servers_of

        toolbox, of_servers = servers_of(document, settings.mcp_servers, tools)
        tools += of_servers
    try:
        return ReadyAgent(settings, tools, suite, endpoint, toolbox)
    except (ValueError, ConfigurationError) as error:
        raise document.error((), str(error).removeprefix("Manifest: ")) from None


def _tool(document: Document, position: int, entry: str | ToolEntry) -> Tool:
    try:
        named = ToolEntry(function=entry) if isinstance(entry, str) else entry
        if named.function == CODE_TOOL:
            return code_tool(named, document.path.parent)
        return make_tool(named, import_object(named.function))
    except (ValueError, ConfigurationError) as error:
        raise document.error(("tools", position), str(error)) from None


def client_for(document: Document, settings: ReadyAgentSettings) -> "ChatClient":
    from dfah_worker.agents.ready.chat import ChatClient  # aiohttp is slow to import.

    return ChatClient(settings.base_url, api_key_of(document, settings))
