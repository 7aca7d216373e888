"""The tools of an agent's MCP servers, and each episode's connections to them."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

import anyio

from dfah_protocol.errors import AgentContractError, ConfigurationError, SetupError
from dfah_protocol.formats.pack import TOOL_SERVER_LOST
from dfah_protocol.records.suite import ToolSpec
from dfah_worker.deadlines import current_deadline
from dfah_worker.mcp_tools.connection import Connection, ServerGoneError
from dfah_worker.mcp_tools.results import shown_result
from dfah_worker.mcp_tools.server import Server
from dfah_worker.state.current import current_episode, lacking_state, state_placeholders
from dfah_worker.templates import filled_text
from dfah_worker.tools.recorded_tool import has_recording

_LONGEST_NAME = 64
# For how long an episode waits for its own server to end, which is part of its time.
_FLUSH_S = 0.5


class ServerTool(NamedTuple):
    server: str
    spec: ToolSpec
    function: Callable[..., Awaitable[Any]]


class _InUse:
    """An episode stays with its first connection, since a restarted server has forgotten it."""

    def __init__(self) -> None:
        self.connections: dict[Server, Connection] = {}
        self.called: set[Server] = set()
        self.connecting = asyncio.Lock()
        self.loss: str | None = None


_in_use: ContextVar[_InUse] = ContextVar("dfah_mcp_servers")


class Toolbox:
    def __init__(self, servers: Sequence[Server]) -> None:
        self._servers = servers
        self._holders = 0
        self._closing: set[asyncio.Task[None]] = set()
        self.tools = [_tool(server, name) for server in servers for name in server.tools]

    async def start(self) -> None:
        """Ahead of the episodes, whose time it would take. They say why it fails, if it does."""
        self._holders += 1
        shared = [server.shared_connection() for server in self._servers if server.entry.is_shared]
        await asyncio.gather(*shared, return_exceptions=True)

    async def stop(self) -> None:
        self._holders -= 1
        if not self._holders:
            await asyncio.gather(*(server.stop() for server in self._servers), *self._closing)

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """For all the turns of one episode. Raises SetupError before anything is paid."""
        _in_use.set(episode := _InUse())
        try:
            if not has_recording():
                await self._connect_all(episode)
            yield
        except BaseException as error:
            if not isinstance(error, Exception):
                # After a timeout the tear-down does not wait, so its state must be let go at once.
                for connection in _own(episode):
                    connection.kill("its episode has ended")
            raise
        finally:
            closing = {asyncio.create_task(connection.close()) for connection in _own(episode)}
            self._closing = {task for task in self._closing if not task.done()} | closing
        try:
            if closing:
                await asyncio.wait(closing, timeout=_FLUSH_S)
        finally:
            for connection in _own(episode):
                connection.kill("its episode has ended")

    async def _connect_all(self, episode: _InUse) -> None:
        # It gives up just before the timeout, which would be held against the agent.
        deadline = current_deadline.get()
        with anyio.move_on_after(None if deadline is None else 0.9 * deadline.remaining_s()):
            for server in self._servers:
                try:
                    await _connection(server, episode)
                except ServerGoneError as error:
                    raise SetupError(f"the MCP server {server.name!r}: {error}") from None
            return
        raise SetupError(
            f"the MCP server {server.name!r} was not ready within the episode's timeout"
        )

    def loss(self) -> tuple[str, str] | None:
        """The problem of the caller's episode, if a server has failed it."""
        cause = _in_use.get().loss
        return None if cause is None else (TOOL_SERVER_LOST, cause)


def _own(episode: _InUse) -> list[Connection]:
    return [each for server, each in episode.connections.items() if not server.entry.is_shared]


def _tool(server: Server, name: str) -> ServerTool:
    # MCP allows dots and slashes in a name, and models' APIs do not.
    shown = server.entry.prefix + re.sub(r"[^A-Za-z0-9_-]", "_", name)
    listed = server.tools[name]
    try:
        if len(shown) > _LONGEST_NAME:
            raise ValueError(f"a model takes names of up to {_LONGEST_NAME} characters")
        described = listed["description"] or ""
        spec = ToolSpec(name=shown, description=described, input_schema=listed["inputSchema"])
    except (ValueError, ConfigurationError) as error:
        raise ConfigurationError(
            f"the tool {name!r} of {server.name!r} cannot be used ({error}); "
            "list the others under the server's `tools`"
        ) from None
    return ServerTool(server.name, spec, partial(_call, server, name))


def _values(server: Server) -> dict[str, str]:
    values = state_placeholders()
    if (episode := current_episode()) is not None:
        values["case_id"] = episode.case_id
        with suppress(AgentContractError):
            values["folder"] = str(episode.folder)
    values |= server.variables
    if missing := sorted(server.entry.placeholders - values.keys()):
        raise ServerGoneError(lacking_state(missing[0]))
    return values


async def _connection(server: Server, episode: _InUse) -> Connection:
    async with episode.connecting:
        known = episode.connections.get(server)
        if known is not None and (known.is_alive or server in episode.called):
            return known
        values = _values(server)
        connect = (
            server.shared_connection() if server.entry.is_shared else server.own_connection(values)
        )
        connection = episode.connections[server] = await connect
        return connection


async def _call(server: Server, name: str, /, **arguments: Any) -> Any:
    episode = _in_use.get()
    try:
        connection, values = await _connection(server, episode), _values(server)
        episode.called.add(server)
        meta = {
            key: filled_text(text, values.__getitem__) for key, text in server.entry.meta.items()
        }
        return shown_result(await connection.call(name, arguments, meta))
    except ServerGoneError as error:
        episode.loss = episode.loss or f"the MCP server {server.name!r}: {error}"
        server.doubt()
        raise
    except asyncio.CancelledError:
        server.doubt()
        raise
