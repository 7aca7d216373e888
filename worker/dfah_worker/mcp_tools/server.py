"""One MCP server of an agent: its pinned tools, and a connection that still has them."""

import asyncio
import contextvars
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, Self

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_worker.mcp_tools.connection import Connection, ServerGoneError
from dfah_worker.mcp_tools.settings import ServerEntry

# By a tool's name, the fields that say what it does.
Listing = dict[str, dict[str, Any]]
_PINNED_FIELDS = ("description", "inputSchema", "outputSchema")
# For this long a listing vouches for a server. The next one finds a change, or a hang.
_TRUST_S = 2.0


class Server:
    def __init__(
        self,
        name: str,
        entry: ServerEntry,
        folder: Path,
        variables: Mapping[str, str],
        edited_file: Callable[[], str | None],
    ) -> None:
        self.name = name
        self.entry = entry
        self.variables = variables
        self.tools: Listing = {}
        self._folder = folder
        self._edited_file = edited_file
        self._shared: Connection | None = None
        self._checking: asyncio.Task[Connection | ServerGoneError] | None = None
        self._trusted_until = 0.0

    async def pinned(self) -> Self:
        """List its tools. There is no episode yet, so any state is a path in an empty folder."""
        with TemporaryDirectory(prefix="dfah-mcp-") as empty:
            values = {name: f"{empty}/{name}" for name in self.entry.placeholders}
            values |= {"folder": empty, "case_id": "none"}
            connection = Connection(self.entry, self._folder, values | dict(self.variables))
            try:
                listed = await connection.list_tools()
            except ServerGoneError as error:
                raise ConfigurationError(f"the server cannot list its tools: {error}") from None
            finally:
                await connection.close()
        self.tools = self._chosen(listed)
        names = sorted(tool["name"] for tool in listed)
        if unknown := sorted({*(self.entry.tools or ())} - self.tools.keys()):
            raise ConfigurationError(f"it has no tool {unknown[0]!r}; it has {', '.join(names)}")
        if not self.tools:
            raise ConfigurationError("it gives the agent no tool; check it, or remove it")
        if twice := [name for name in self.tools if names.count(name) > 1]:
            raise ConfigurationError(f"it lists {twice[0]!r} twice; leave that out with `tools`")
        return self

    def _chosen(self, listed: list[dict[str, Any]]) -> Listing:
        """In the order of their names, since a server's own may change with each start."""
        wanted = self.entry.tools
        return {
            tool["name"]: {field: tool.get(field) for field in _PINNED_FIELDS}
            for tool in sorted(listed, key=lambda tool: tool["name"])
            if wanted is None or tool["name"] in wanted
        }

    async def _checked(self, connection: Connection) -> Connection:
        try:
            tools = self._chosen(await connection.list_tools())
        except BaseException:
            connection.kill("it stopped answering")
            raise
        if tools != self.tools:
            names = sorted(n for n in tools | self.tools if tools.get(n) != self.tools.get(n))
            raise ServerGoneError(
                f"its tools are no longer those of the manifest ({', '.join(names)} changed); "
                "put the server back, or start a new run on restarted workers"
            )
        return connection

    def _connect(self, values: Mapping[str, str]) -> Connection:
        if name := self._edited_file():
            raise ServerGoneError(
                f"{name} was edited, so it would start as another server than the manifest's; "
                "undo that, or start a new run on restarted workers"
            )
        return Connection(self.entry, self._folder, values)

    async def own_connection(self, values: Mapping[str, str]) -> Connection:
        """The caller closes it. Raises ServerGoneError."""
        connection = self._connect(values)
        try:
            return await self._checked(connection)
        except BaseException:
            connection.kill("it was stopped")
            raise

    async def shared_connection(self) -> Connection:
        """Raises ServerGoneError."""
        if self._shared and self._shared.is_alive and monotonic() < self._trusted_until:
            return self._shared
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._renew(), context=contextvars.Context())
        if isinstance(found := await asyncio.shield(self._checking), ServerGoneError):
            raise ServerGoneError(*found.args)
        return found

    def doubt(self) -> None:
        self._trusted_until = 0.0

    async def _renew(self) -> Connection | ServerGoneError:
        try:
            if (connection := await self._if_it_answers()) is None:
                self._shared = self._connect(self.variables)
                connection = await self._checked(self._shared)
        except ServerGoneError as error:
            return error
        self._trusted_until = monotonic() + _TRUST_S
        return connection

    async def _if_it_answers(self) -> Connection | None:
        if (connection := self._shared) is None:
            return None
        try:
            return await self._checked(connection)
        except ServerGoneError as error:
            if connection.is_alive:
                raise
            log.warning("mcp_server_lost", server=self.name, cause=str(error), action="restarting")
            return None

    async def stop(self) -> None:
        checking, connection = self._checking, self._shared
        self._checking = self._shared = None
        self.doubt()
        if checking is not None:
            checking.cancel()
        if connection is not None:
            await connection.close()
