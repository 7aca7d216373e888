"""The shape of a part of a report that only some runs have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

MOST_ROWS = 50


@dataclass(frozen=True)
class ExtraSection:
    """`value` goes under `key` in JSON, `line` to the terminal, and the rest into documents."""

    key: str
    value: Any
    line: str
    title: str
    facts: list[tuple[str, str]]
    caption: str = ""
    headings: tuple[str, ...] = ()
    rows: Sequence[tuple[str, ...]] = ()
