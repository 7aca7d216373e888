"""Prints two replays' transcripts side by side, around their first difference."""

import shutil
import textwrap
from itertools import zip_longest

from dfah._pages.side_by_side import explanation, label
from dfah.cli._output import printable, say
from dfah_coordinator.measures.dialogue import Entry
from dfah_coordinator.measures.side_by_side import Row, SideBySide
from dfah_protocol.wording import counted

_OPENING_ROWS = 2
_ROWS_AROUND = 6
_LONGEST_TEXT = 600
# Of a long text, this much is shown before the place where it differs.
_LEAD_IN = 120


def _lines(entry: Entry | None, width: int, differs_at: int = 0) -> list[str]:
    if entry is None:
        return ["(nothing)"]
    start = max(0, differs_at - _LEAD_IN) if len(entry.text) > _LONGEST_TEXT else 0
    end = start + _LONGEST_TEXT
    text = f"{'…' * (start > 0)}{entry.text[start:end]}{'…' * (end < len(entry.text))}"
    return [
        line
        for paragraph in f"{label(entry)}: {text}".splitlines()
        for line in textwrap.wrap(printable(paragraph), width)
    ]


def _print_row(row: Row, mark: str, width: int) -> None:
    half = (width - 3) // 2
    if row.differs:
        sides = (_lines(side, half, row.shared_characters) for side in (row.left, row.right))
        lines = [f"{a:<{half}} | {b}".rstrip() for a, b in zip_longest(*sides, fillvalue="")]
    else:
        lines = _lines(row.left, width)
    for at, line in enumerate(lines):
        say(f"{' ' if at else mark} {line}")


def print_side_by_side(pair: SideBySide) -> None:
    width = max(40, shutil.get_terminal_size((100, 24)).columns - 2)
    marked = {pair.first_difference, pair.first_different_call} - {None}
    shown = {*range(_OPENING_ROWS), len(pair.rows) - 1}
    for at in marked or {0}:
        shown.update(range((at or 0) - _ROWS_AROUND, (at or 0) + _ROWS_AROUND + 1))
    left, right = (f"Replay {replay}" for replay in pair.replays)
    say(f"  {left:<{(width - 3) // 2}} | {right}")
    left_out = 0
    for at, row in enumerate(pair.rows):
        if at not in shown:
            left_out += 1
            continue
        if left_out:
            say(f"  ({counted(left_out, 'more row')} in --json)")
        left_out = 0
        _print_row(row, ">" if at in marked else " ", width)
    say(" ".join(["The first difference is marked >."] * bool(marked) + explanation(pair)))
