"""Puts a model's tool calls together from the pieces that a stream gives.

The protocol numbers each call with an index. Servers also leave it out, give every call the index
0, send empty ids, or repeat the name in every piece, so no one sign is relied on.
"""

import json
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct


class _Function(Struct):
    name: str | None = None
    # Some servers send an object, where the protocol has its JSON text.
    arguments: str | dict[str, Any] | None = None


class CallPiece(Struct):
    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: _Function | None = None
    # Gemini wants its thought signature back with the call.
    extra_content: Any = None


@dataclass
class RequestedTool:
    id: str
    has_own_id: bool
    index: int | None
    name: str = ""
    arguments: str = ""
    extra_content: Any = None
    # Its name came again with no arguments, which may or may not have opened another call.
    was_named_again: bool = False

    @property
    def is_complete(self) -> bool:
        if not self.arguments.rstrip().endswith("}"):
            return False
        try:
            json.loads(self.arguments)
        except (ValueError, RecursionError):
            return False
        return True


class RequestedTools(list[RequestedTool]):
    def absorb(self, piece: CallPiece, *, is_streamed: bool) -> None:
        function = piece.function or _Function()
        name, given = function.name or "", function.arguments
        text = msgspec.json.encode(given).decode() if isinstance(given, dict) else given or ""
        call = self._latest_like(piece) if is_streamed else None
        if call is None or _names_another(call, piece, name):
            call = self._open(piece)
        elif text.lstrip().startswith("{") and call.is_complete:
            if piece.id == call.id and text == call.arguments:
                text = ""  # Some servers end by sending the whole call again.
            elif call.arguments == "{}" and piece.id == call.id:
                call.arguments = ""
            elif name or call.was_named_again:
                name, call.was_named_again = call.name, False
                call = self._open(piece)
            elif call.arguments == "{}":
                call.arguments = ""  # It stood in for arguments that were still to come.
        if name and name == call.name and not text:
            call.was_named_again = True
        elif text.strip():
            call.was_named_again = False
        if name != call.name:
            call.name += name
        if piece.id and not call.has_own_id:
            call.id, call.has_own_id = piece.id, True
        call.extra_content = piece.extra_content or call.extra_content
        call.arguments += text

    def problem(self) -> str | None:
        if any(not call.name for call in self):
            return "a tool call has no name"
        if any(call.was_named_again and not call.has_own_id for call in self):
            return "the stream does not show where one tool call ends; set `stream: false`"
        return None

    def _latest_like(self, piece: CallPiece) -> RequestedTool | None:
        alike = [call for call in reversed(self) if piece.index in (None, call.index)]
        return next((call for call in alike if call.id == piece.id), alike[0] if alike else None)

    def _open(self, piece: CallPiece) -> RequestedTool:
        self.append(RequestedTool(piece.id or f"call_{len(self)}", bool(piece.id), piece.index))
        return self[-1]


def _names_another(call: RequestedTool, piece: CallPiece, name: str) -> bool:
    if not name or not call.name:
        return False
    if piece.id and call.has_own_id and piece.id != call.id:
        return True
    # A name may itself come in pieces, before any of the arguments.
    continues_name = call.has_own_id and not piece.id and not call.arguments
    return name != call.name and not continues_name
