"""Asks the MCP servers of an agent file for their tools."""

import asyncio
from typing import Any

from dfah._files import Document
from dfah._loading.shared_keys import secret_in
from dfah._loops import run_blocking
from dfah_protocol.canonical import content_hash
from dfah_protocol.errors import ConfigurationError, OptionalDependencyError
from dfah_worker.agents.program.build import ProgramFiles
from dfah_worker.agents.ready.functions import Tool
from dfah_worker.mcp_tools.settings import ServerEntry

try:
    from dfah_worker.mcp_tools.server import Server
    from dfah_worker.mcp_tools.toolbox import Toolbox
except ImportError:
    raise OptionalDependencyError(
        "mcp_servers needs version 2.4 or later of the MCP SDK: pip install 'mcp>=2.4'"
    ) from None

_KEY = "mcp_servers"


def servers_of(
    document: Document, entries: dict[str, ServerEntry], own: list[Tool]
) -> tuple[Toolbox, list[Tool]]:
    """Whoever loads the agent must reach its servers, since their tools are in its manifest."""
    files = {name: _files_of(document, name, entry) for name, entry in entries.items()}
    servers = [_server(document, name, entry, files[name]) for name, entry in entries.items()]
    for server, listed in zip(servers, run_blocking(_pin(servers)), strict=True):
        if isinstance(listed, ConfigurationError):
            raise document.error((_KEY, server.name), str(listed))
        if isinstance(listed, BaseException):
            raise listed
    try:
        toolbox = Toolbox(servers)
    except ConfigurationError as error:
        raise document.error((_KEY,), str(error)) from None
    owners = {tool.spec.name: "the agent's `tools`" for tool in own}
    for tool in toolbox.tools:
        if owner := owners.get(tool.spec.name):
            raise document.error(
                (_KEY, tool.server),
                f"its tool {tool.spec.name!r} has the same name as one of {owner}; "
                "give the server a `prefix`, or choose its `tools`",
            )
        owners[tool.spec.name] = f"the server {tool.server!r}"
    hashes = {server.name: _hash(server, files[server.name]) for server in servers}
    return toolbox, [Tool(t.spec, t.function, hashes[t.server]) for t in toolbox.tools]


async def _pin(servers: list[Server]) -> list[Any]:
    return await asyncio.gather(*(server.pinned() for server in servers), return_exceptions=True)


def _files_of(document: Document, name: str, entry: ServerEntry) -> ProgramFiles:
    try:
        return ProgramFiles(document.path.parent.absolute(), entry.words or ("",), entry.files)
    except ConfigurationError as error:
        raise document.error((_KEY, name), str(error)) from None


def _server(document: Document, name: str, entry: ServerEntry, files: ProgramFiles) -> Server:
    variables = {each: secret_in(document, (_KEY, name), each) for each in entry.variables}
    return Server(name, entry, document.path.parent.absolute(), variables, files.changed)


def _hash(server: Server, files: ProgramFiles) -> str:
    """Secrets are in it only by their variables' names."""
    entry = server.entry
    how = [entry.words, entry.env, entry.url, entry.headers, entry.meta, entry.is_shared]
    return content_hash([how, files.hashes, server.tools])
