"""Reads JSON that is too large to hold, one value at a time.

It drives the standard library's decoder, since streaming parsers refuse the NaN that Python
programs write into their logs.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from dfah._files.json_values import RepeatedKey, decoder
from dfah._files.text import TOO_DEEP, FileError, shown

MAX_VALUE_CHARACTERS = 128 * 2**20
_CHUNK = 2**20
# A literal, an escape or a number that the buffer cuts in two ends or fails this near its end.
_MARGIN = 64
_BLANK = frozenset(" \t\r\n\ufeff\x1a")


class JsonStream:
    def __init__(self, path: Path, text: IO[str]) -> None:
        self._path, self._source = path, text
        self._buffer, self._position, self._has_ended = "", 0, False
        self._line, self._counted = 1, 0

    @property
    def line(self) -> int:
        self._line += self._buffer.count("\n", self._counted, self._position)
        self._counted = self._position
        return self._line

    def _error(self, cause: str) -> FileError:
        return FileError(self._path, self.line, cause)

    def _read_more(self) -> None:
        self._line, rest = self.line, self._buffer[self._position :]
        if len(rest) >= MAX_VALUE_CHARACTERS:
            raise self._error(f"one record is over the limit of {MAX_VALUE_CHARACTERS >> 20} MiB")
        try:
            more = self._source.read(max(_CHUNK, len(rest)))
        except UnicodeError:
            raise FileError(self._path, None, "this is not UTF-8 text; save it as that") from None
        self._buffer, self._position, self._counted, self._has_ended = rest + more, 0, 0, not more

    def peek(self) -> str:
        """The next character that is not blank, or nothing at the end."""
        while True:
            while (found := self._buffer[self._position : self._position + 1]) in _BLANK:
                self._position += 1
            if found or self._has_ended:
                return found
            self._read_more()

    def skip(self, character: str) -> bool:
        if is_next := self.peek() == character:
            self._position += 1
        return is_next

    def _expect(self, character: str) -> None:
        if not self.skip(character):
            raise self._invalid(f"expecting {character!r}", is_cut=not self.peek())

    def _invalid(self, problem: str, *, is_cut: bool) -> FileError:
        if is_cut:
            return self._error("the JSON ends too early; the file is cut short, or still written")
        return self._error(f"this is not valid JSON: {problem}")

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                found, end = decoder.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                is_in_text = error.msg.startswith("Unterminated")
                if self._has_ended or not (is_in_text or error.pos > len(self._buffer) - _MARGIN):
                    self._position = error.pos
                    problem = error.msg.removesuffix(" at").lower()
                    raise self._invalid(problem, is_cut=is_in_text or not self.peek()) from None
            except RepeatedKey as repeated:
                raise self._error(f"the key {shown(repeated.args[0])} is given twice") from None
            except RecursionError:
                raise self._error(TOO_DEEP) from None
            except ValueError:
                raise self._error("a number has too many digits; quote it") from None
            else:
                if self._has_ended or end <= len(self._buffer) - _MARGIN:
                    self._position = end
                    return found
            self._read_more()

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while not self.skip(closing):
            yield
            if self.peek() != closing:
                self._expect(",")

    def items(self) -> Iterator[tuple[int, Any]]:
        """The items of the array that comes next, each with the line on which it starts."""
        for _ in self._entries("[", "]"):
            yield self.line, self.value()

    def keys(self) -> Iterator[str]:
        """The keys of the object that comes next. The caller reads the value after each."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                self._expect('"')
            key = self.value()
            self._expect(":")
            yield key

    def records(self) -> Iterator[tuple[int, Any]]:
        """All that is left, as JSON Lines or as the items of arrays."""
        while first := self.peek():
            if first == "[":
                yield from self.items()
            else:
                yield self.line, self.value()
            self.skip(",")
