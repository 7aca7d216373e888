"""What an agent file says of one MCP server."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from dfah_protocol.addresses import HEADER_NAME, is_http_url
from dfah_protocol.records.base import Text
from dfah_worker.commands import split_command
from dfah_worker.templates import VARIABLE, names_in

_OVER_HTTP = ("http", "streamable-http", "streamable_http", "streamablehttp")
_OF_EPISODE = re.compile(r"state\.\w+|folder|case_id")


class ServerEntry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    command: str | tuple[str, ...] = ()
    # As the configuration files of MCP's desktop clients spell the rest of a command.
    args: tuple[str, ...] = ()
    # They also name the transport, which `command` or `url` says already.
    type: Text | None = None
    env: dict[str, str] = {}
    # Part of the build, beside the files that the command names.
    files: tuple[str, ...] = ()
    url: Text | None = None
    headers: dict[str, str] = {}
    # Sent with each call, as its `_meta`.
    meta: dict[str, str] = {}
    # Which of its tools the model gets, and what goes before their names.
    tools: tuple[str, ...] | None = None
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]*\Z")] = ""
    per_episode: bool = False
    timeout_s: Annotated[float, Meta(gt=0, le=86_400)] = 60.0

    def __post_init__(self) -> None:
        if bool(self.words) == bool(self.url) or (self.args and not self.command):
            raise ValueError("a server has either a command or a url")
        if self.type and self.type.lower() not in (("stdio",) if self.words else _OVER_HTTP):
            raise ValueError(
                "type is stdio for a command, and http for a url; the older SSE is not spoken, "
                "so give the server's streamable HTTP address"
            )
        if self.headers if self.words else self.env:
            raise ValueError("a server with a command takes env, and one with a url takes headers")
        if self.url:
            _check_url(self.url)
        if not all(map(HEADER_NAME.fullmatch, self.headers)):
            raise ValueError("headers: a name cannot hold spaces or colons")
        if not all(map(_OF_EPISODE.fullmatch, self.placeholders - set(self.variables))):
            raise ValueError(
                "a placeholder is ${state.KEY}, ${folder}, ${case_id}, or a ${VARIABLE} in capitals"
            )

    @property
    def words(self) -> tuple[str, ...]:
        if not isinstance(self.command, str):
            return (*self.command, *self.args)
        return (self.command, *self.args) if self.args else split_command(self.command)

    @property
    def _to_connect(self) -> list[str]:
        return [*self.words, *self.env.values(), *self.headers.values()]

    @property
    def placeholders(self) -> set[str]:
        return set(names_in([*self._to_connect, *self.meta.values()]))

    @property
    def variables(self) -> list[str]:
        """Those of the worker's environment that it names."""
        return sorted(filter(VARIABLE.fullmatch, self.placeholders))

    @property
    def is_shared(self) -> bool:
        """Whether one connection serves all the episodes of a process."""
        return not self.per_episode and all(map(VARIABLE.fullmatch, names_in(self._to_connect)))


def _check_url(text: str) -> None:
    if not is_http_url(text) or "${" in text:
        raise ValueError("url must be a plain URL such as https://tools.example.com/mcp")
    if "@" in urlsplit(text).netloc:
        raise ValueError("url takes no login; put it in headers, as Bearer ${TOKEN}")
