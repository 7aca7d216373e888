"""Lines up the transcripts of two replays, and finds the first thing in which they differ."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import StrEnum, auto
from itertools import takewhile, zip_longest
from typing import Any

from msgspec.structs import replace

from dfah_coordinator.measures.dialogue import Entry, Part, dialogue_of, has_messages
from dfah_protocol.formats.transcript import Transcript
from dfah_protocol.paths import identifying


class Source(StrEnum):
    """Where the first difference came from."""

    # The instructions, or a message of the user.
    REQUEST = auto()
    MODEL = auto()
    TOOL = auto()
    # Its own code or, where its messages were not seen, either that or its model.
    AGENT = auto()
    # One of the episodes failed there.
    ERROR = auto()


@dataclass(frozen=True)
class Row:
    """A side is None where that replay has nothing."""

    left: Entry | None
    right: Entry | None

    @property
    def differs(self) -> bool:
        return self.left != self.right

    @property
    def shared_characters(self) -> int:
        """The length of what both texts begin with."""
        return _shared(self.left.text, self.right.text) if self.left and self.right else 0


@dataclass(frozen=True)
class SideBySide:
    replays: tuple[int, int]
    rows: list[Row]
    # Indexes of rows. Replays often differ in wording long before they differ in their calls.
    first_difference: int | None
    first_different_call: int | None
    source: Source | None
    # If not, the rows hold only the input, the calls and the answer.
    has_messages: bool


def side_by_side(
    left: Transcript, right: Transcript, ignore_arguments: tuple[str, ...] = ()
) -> SideBySide:
    # Messages beside the calls of a replay that has none would differ from the start.
    if not (is_seen := has_messages(left) and has_messages(right)):
        left, right = replace(left, messages=None), replace(right, messages=None)
    a, b = dialogue_of(left), dialogue_of(right)
    same = _shared(a, b)
    rows = [*(Row(each, each) for each in a[:same]), *_aligned(a[same:], b[same:])]
    parts = {each.part for each in (*a[same : same + 1], *b[same : same + 1])}
    calls = ([_call(each, ignore_arguments) for each in (row.left, row.right)] for row in rows)
    return SideBySide(
        replays=(left.replay, right.replay),
        rows=rows,
        first_difference=same if parts else None,
        first_different_call=next((at for at, (x, y) in enumerate(calls) if x != y), None),
        source=_source(parts, is_seen) if parts else None,
        has_messages=is_seen,
    )


def _shared(a: Sequence[Any], b: Sequence[Any]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(a, b, strict=False)))


def _aligned(a: list[Entry], b: list[Entry]) -> list[Row]:
    # What each model said at the parting belongs side by side, even if one then went on for longer.
    if a and b and a[0].part is b[0].part is Part.TEXT:
        return [Row(a[0], b[0]), *_matched(a[1:], b[1:])]
    return _matched(a, b)


def _matched(a: list[Entry], b: list[Entry]) -> list[Row]:
    steps = [[(each.part, each.tool) for each in side] for side in (a, b)]
    matcher = SequenceMatcher(None, *steps, autojunk=False)  # type: ignore[call-overload]
    return [
        Row(*pair)
        for _, a_start, a_end, b_start, b_end in matcher.get_opcodes()
        for pair in zip_longest(a[a_start:a_end], b[b_start:b_end])
    ]


def _call(entry: Entry | None, ignored: tuple[str, ...]) -> object:
    if entry is None or entry.part is not Part.CALL:
        return None
    with suppress(ValueError):
        if isinstance(arguments := json.loads(entry.text), dict):
            return entry.tool, identifying(entry.tool or "", arguments, ignored)
    return entry.tool, entry.text


def _source(parts: set[Part], is_seen: bool) -> Source:
    if Part.ERROR in parts:
        return Source.ERROR
    if parts <= {Part.INSTRUCTIONS, Part.USER} or Part.INSTRUCTIONS in parts:
        return Source.REQUEST
    if parts == {Part.RESULT}:
        return Source.TOOL
    # A message of the user beside one of the model means that the agent's code stepped in.
    is_models = is_seen and parts & {Part.TEXT, Part.CALL} and Part.USER not in parts
    return Source.MODEL if is_models else Source.AGENT
