"""Lays out two transcripts so that their first difference is in view, on a page of bounded size."""

from itertools import groupby
from typing import NamedTuple

from dfah_coordinator.measures.dialogue import Entry
from dfah_coordinator.measures.side_by_side import Row, SideBySide

# What the model saw just before it went another way stays open.
_ROWS_BEFORE = 2
_ROWS_AROUND = 200
# Characters.
_WORD, _SHORT, _LONG = 30, 600, 20_000


class Text(NamedTuple):
    """`marked` is what the other side lacks. `before` and `after` are folded away."""

    entry: Entry
    before: str
    start: str
    marked: str
    end: str
    after: str
    # Characters that even the folds leave out.
    left_out: int


class Line(NamedTuple):
    # One side if both are the same. None where a replay has nothing.
    sides: list[Text | None]
    is_first_difference: bool
    is_first_different_call: bool


class Block(NamedTuple):
    lines: list[Line]
    is_folded: bool
    # Rows that are not on the page, just before these.
    left_out: int = 0


def _text(entry: Entry, other: Entry | None, shared: int) -> Text:
    text, stop = entry.text, shared
    if other is not None and other.text != text:
        # The texts may also end alike.
        rest = zip(reversed(text[shared:]), reversed(other.text[shared:]), strict=False)
        most = min(len(text), len(other.text)) - shared
        stop = len(text) - next((n for n, (a, b) in enumerate(rest) if a != b), most)
        # Whole words are easier to read than the letters in which they differ.
        earliest, latest = max(0, shared - _WORD), min(len(text), stop + _WORD)
        while shared > earliest and text[shared - 1].isalnum():
            shared -= 1
        while stop < latest and text[stop].isalnum():
            stop += 1
    first = max(0, shared - _SHORT // 2) if len(text) > 2 * _SHORT else 0
    last = first + 2 * _SHORT
    stop = min(stop, last)
    before, after = text[max(0, first - _LONG) : first], text[last : last + _LONG]
    shown = before, text[first:shared], text[shared:stop], text[stop:last], after
    return Text(entry, *shown, len(text) - sum(map(len, shown)))


def _line(both: SideBySide, number: int, row: Row) -> Line:
    shared = row.shared_characters if row.differs else 0
    pairs = [(row.left, row.right), (row.right, row.left)][: 1 + row.differs]
    sides = [_text(entry, other, shared) if entry else None for entry, other in pairs]
    return Line(sides, number == both.first_difference, number == both.first_different_call)


def folded(both: SideBySide) -> list[Block]:
    """Runs of rows that are the same are folded, but for those just before a difference."""
    rows = both.rows
    centres = {0, both.first_difference or 0, both.first_different_call or 0}
    kept = [n for n in range(len(rows)) if any(abs(n - at) <= _ROWS_AROUND for at in centres)]

    def is_folded(number: int) -> bool:
        is_near = any(row.differs for row in rows[number : number + _ROWS_BEFORE + 1])
        return both.first_difference is not None and not is_near

    blocks, expected = [], 0
    for (folds, _), run in groupby(enumerate(kept), lambda at: (is_folded(at[1]), at[1] - at[0])):
        numbers = [number for _, number in run]
        lines = [_line(both, number, rows[number]) for number in numbers]
        blocks.append(Block(lines, folds and len(lines) > 1, numbers[0] - expected))
        expected = numbers[-1] + 1
    return [*blocks, Block([], False, len(rows) - expected)]
