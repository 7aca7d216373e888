"""What every format of log is read into, and the checks of fields that the formats share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from pathlib import Path
from typing import Any, TypeVar
from unicodedata import normalize

from dfah._files.text import shown
from dfah_tracing.runs import TracedCall

# The names of the outcomes that a score of 1 and of 0 stand for.
PASS, FAIL = "pass", "fail"
_LONGEST_NAME = 1000
_Kind = TypeVar("_Kind", list[Any], dict[str, Any])


class BadRecord(ValueError):
    """Whoever catches it adds the file and the place."""


@dataclass(slots=True)
class LoggedEpisode:
    case_id: str
    task: str
    # The log's own number for the repeat, if it has one.
    replay: int | None
    model: str | None = None
    decision: str | None = None
    # A call of which only the name is known is text. In place of calls, why they are unknown.
    calls: Sequence[TracedCall | str] | str = ()
    scores: dict[str, float] = field(default_factory=dict)
    error_kind: str | None = None
    cost_usd: float | None = None
    latency_s: float | None = None
    # Input, output, cached input, reasoning.
    tokens: tuple[int, int, int, int] | None = None
    # A hash of what the case asks, which tells two cases with one id apart.
    input_hash: str | None = None
    # What a warning says of the episodes that have it, after their number.
    doubt: str | None = None
    # The same in every file that holds a copy of this episode.
    identity: str | None = None


@dataclass
class Log:
    """One file. `records` come with their places, such as a line, and `read` reads each."""

    path: Path
    format: str
    suite: str
    records: Iterable[tuple[int | str, Any]]
    read: Callable[[Mapping[str, Any]], LoggedEpisode]
    # What the log set out to run, so that what it lacks can be counted.
    model: str | None = None
    replays: int = 0
    case_ids: Sequence[str] = ()
    task: str = ""
    # What makes its figures doubtful. It is called once the records have been read.
    notes: Callable[[], Iterable[str]] = tuple


def name_of(value: Any, key: str) -> str:
    """Text or a whole number, as ids are. 7, 7.0 and "7" are one name."""
    if type(value) is float and value.is_integer():
        value = int(value)
    if type(value) not in (str, int) or not 0 < len(text := str(value).strip()) <= _LONGEST_NAME:
        found = "missing" if value is None else shown(value)
        raise BadRecord(f"`{key}` is {found}; give a short text or a whole number")
    return printable(text)


def printable(text: str) -> str:
    """With one spelling of each accent, and no half of a surrogate pair, which UTF-8 lacks."""
    if text.isascii():
        return text
    return normalize("NFC", text.encode(errors="backslashreplace").decode())


def number_of(value: Any, key: str) -> float | None:
    """None for null, an empty text and NaN, which all stand for a missing number."""
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise BadRecord(f"`{key}` is {shown(value)}; give a number") from None
    return number if isfinite(number) else None


def amount_of(value: Any, key: str) -> float | None:
    if (number := number_of(value, key)) is not None and not 0 <= number <= 1e12:
        raise BadRecord(f"`{key}` is {shown(value)}; give a number from 0 to 1e12")
    return number


def index_of(value: Any, key: str) -> int | None:
    if (number := amount_of(value, key)) is not None and not number.is_integer():
        raise BadRecord(f"`{key}` is {shown(value)}; give a whole number")
    return None if number is None else int(number)


def part_of(record: Mapping[str, Any], key: str, kind: type[_Kind]) -> _Kind:
    """The list or the object under this key. It is empty if there is none."""
    if (value := record.get(key)) is None:
        return kind()
    if not isinstance(value, kind):
        wanted = "a list" if kind is list else "an object"
        raise BadRecord(f"`{key}` is {shown(value)}; give {wanted}")
    return value


def objects_of(record: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    items = part_of(record, key, list)
    for item in items:
        if type(item) is not dict:
            raise BadRecord(f"`{key}` holds {shown(item)}; give a list of objects")
    return items


def outcome_of(score: float | None) -> str | None:
    if score is None:
        return None
    return PASS if score == 1 else FAIL if score == 0 else f"{score:.15g}"
