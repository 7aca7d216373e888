"""Builds values from YAML's events, which keeps scalars as typed and puts a bound on aliases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from dfah._files.text import MAX_DEPTH, MAX_FILE_BYTES, TOO_DEEP, FileError, line_at, shown

# Aliases may repeat this many values, and this many more for each value that is written out.
FREE_REPEATS = 1_000_000
REPEATS_PER_VALUE = 100

# Python converts no longer number to or from decimal text, but it does read one in hexadecimal.
_MOST_DIGITS = 4300
_TOO_LARGE = 10**_MOST_DIGITS

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = ("!", _TAG + "str", _TAG + "timestamp")
_VALUE_TAGS = tuple(_TAG + name for name in ("null", "bool", "int", "float"))
_COLLECTION_TAGS = (None, "!", _TAG + "map", _TAG + "seq")
_SCALARS = yaml.SafeLoader("")
_FIRST_OF_A_VALUE = frozenset({"", *"+-.0123456789~nNtTfFyYoO"})


@dataclass(frozen=True, slots=True)
class Bare:
    """An unquoted `yes`, `007` or `1.10`. Where text is expected it is `text`, else `value`."""

    text: str
    value: bool | int | float | None

    def __repr__(self) -> str:
        return self.text


def _construct(tag: str, text: str) -> Any:
    value = _SCALARS.yaml_constructors[tag](_SCALARS, yaml.ScalarNode(tag, text))
    if type(value) is int and (len(text) > _MOST_DIGITS or abs(value) >= _TOO_LARGE):
        raise ValueError("too many digits")
    return value


@lru_cache(maxsize=4096)
def _bare(text: str) -> Bare | str:
    tag = _SCALARS.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    return Bare(text, _construct(tag, text)) if tag in _VALUE_TAGS else text


def _scalar(event: Any) -> Any:
    text = event.value
    if event.tag in _VALUE_TAGS:
        return _construct(event.tag, text)
    if event.tag is None and event.implicit[0] and text[:1] in _FIRST_OF_A_VALUE:
        return _bare(text)
    return text


class _Builder:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self._path, self._events = path, events
        # Each anchor's value, and how many values and characters it expands to.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._written = self._repeated = self._characters = 0

    def _refusal(self, event: Any, cause: str) -> FileError:
        return FileError(self._path, event.start_mark.line + 1, cause)

    def document(self) -> Any:
        found = None
        for event in self._events:
            if type(event) is yaml.DocumentStartEvent:
                value = self._value(next(self._events), 0)
                if value == Bare("", None):
                    continue
                if found is not None:
                    raise self._refusal(event, "a second document starts here; keep only one")
                found = value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._repeat(event)
        values, characters = self._written + self._repeated, self._characters
        self._written += 1
        if kind is yaml.ScalarEvent:
            self._characters += len(event.value)
            value = self._scalar(event)
        elif depth >= MAX_DEPTH:
            raise self._refusal(event, TOO_DEEP)
        elif event.tag not in _COLLECTION_TAGS:
            raise self._refusal(event, f"the tag {event.tag} has no JSON form; remove it")
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = []
            while type(item := next(self._events)) is not yaml.SequenceEndEvent:
                value.append(self._value(item, depth + 1))
        if event.anchor:
            values = self._written + self._repeated - values
            self._anchors[event.anchor] = value, values, self._characters - characters
        return value

    def _scalar(self, event: Any) -> Any:
        if event.tag and event.tag not in _TEXT_TAGS + _VALUE_TAGS:
            raise self._refusal(event, f"the tag {event.tag} has no JSON form; quote the value")
        try:
            return _scalar(event)
        except (ValueError, LookupError, OverflowError):
            raise self._refusal(event, f"cannot read {shown(event.value)}; quote it") from None

    def _repeat(self, alias: Any) -> Any:
        if alias.anchor not in self._anchors:
            raise self._refusal(alias, f"*{alias.anchor} names no finished anchor above it")
        value, values, characters = self._anchors[alias.anchor]
        self._repeated += values
        self._characters += characters
        allowed = FREE_REPEATS + REPEATS_PER_VALUE * self._written
        if self._repeated > allowed or self._characters > MAX_FILE_BYTES:
            raise self._refusal(alias, "aliases expand past the limit; repeat less with them")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        members: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            key, value = self._value(event, depth), self._value(next(self._events), depth)
            key = key.text if type(key) is Bare else key
            if type(key) is not str:
                raise self._refusal(event, "a key must be text; quote it")
            if key == "<<" and type(event) is yaml.ScalarEvent and event.implicit[0]:
                for source in reversed(value) if type(value) is list else [value]:
                    if type(source) is not dict:
                        raise self._refusal(event, "<< can merge only keys and values")
                    merged |= source
            elif members.setdefault(key, value) is not value and members[key] != value:
                raise self._refusal(event, f"the key {shown(key)} is given twice; keep one")
        return merged | members if merged else members


def parse_yaml(path: Path, text: str) -> Any:
    """Dicts, lists, text and Bare scalars. None for an empty file."""
    try:
        return _Builder(path, iter(_Loader(text).get_event, None)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        cause = f"this is not valid YAML: {error.problem}"
        nearby = text.split("\n", line)[max(0, line - 2) : line] if line else [""]
        if "nesting depth" in cause:  # The scanner reads ahead, and may meet its own limit first.
            cause = TOO_DEEP
        elif "\t" in "".join(nearby[-1:])[:20]:
            cause += "; indent with spaces, not tabs"
        elif "\xa0" in "".join(nearby):
            cause += "; replace the no-break space on this line or the one above"
        elif error.context_mark and error.context_mark.line + 1 != line:
            cause += f" {error.context} that starts on line {error.context_mark.line + 1}"
        raise FileError(path, line, cause) from None
    except yaml.reader.ReaderError as error:
        line = line_at(text, max(0, text.find(chr(error.character))))
        raise FileError(path, line, "YAML allows no control character; remove it") from None


def line_of(text: str, where: Sequence[str | int]) -> int | None:
    """The line of the value at these keys and positions, or of the nearest one around it.

    Only an error needs a line, so the text is parsed again for it. That works for JSON too.
    """
    events, line = iter(_Loader(text).get_event, None), None
    try:
        event = next(each for each in events if isinstance(each, yaml.NodeEvent))
        for step in where:
            if not isinstance(event, yaml.CollectionStartEvent):
                break
            is_mapping, position = isinstance(event, yaml.MappingStartEvent), 0
            while not isinstance(first := next(events), yaml.CollectionEndEvent):
                event = next(events) if is_mapping else first
                if step == (getattr(first, "value", None) if is_mapping else position):
                    line = first.start_mark.line + 1
                    break
                _skip(event, events)
                position += 1
            else:
                break
    except (yaml.YAMLError, StopIteration):
        pass
    return line


def _skip(event: Any, events: Iterator[Any]) -> None:
    depth = int(isinstance(event, yaml.CollectionStartEvent))
    while depth:
        event = next(events)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
