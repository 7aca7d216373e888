"""Where the paths of a conversation's replays part."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise, zip_longest

from dfah_protocol.formats.pack import IDENTITY_BYTES, Outcome
from dfah_protocol.records.report import CaseReport


def sequence_of(outcome: Outcome) -> Hashable:
    """What two paths must share to agree by sequence: the names, and the turn of each."""
    if outcome.extras is None or not outcome.extras.turn_ends:
        return outcome.tool_names
    return outcome.tool_names, outcome.extras.turn_ends


def turn_of_each_call(outcome: Outcome) -> list[int]:
    """Counted from 1. A path with no boundaries is all in the first turn."""
    ends = outcome.turn_ends
    return [bisect_right(ends, position) + 1 for position in range(len(outcome.tool_names))]


def names_by_turn(outcome: Outcome) -> tuple[str, ...]:
    """The names of the calls, which in a conversation say their turn, as in `2:refund`."""
    if not outcome.turn_ends:
        return outcome.tool_names
    return tuple(map("{}:{}".format, turn_of_each_call(outcome), outcome.tool_names))


def _by_turn(outcome: Outcome) -> list[Hashable]:
    names, identities = outcome.tool_names, outcome.tool_identities
    return [
        (names[start:end], identities[start * IDENTITY_BYTES : end * IDENTITY_BYTES])
        for start, end in pairwise((0, *outcome.turn_ends))
    ]


def first_divergent_turn(outcomes: Iterable[Outcome]) -> int | None:
    """The first turn in which the calls differ, by name, arguments or result."""
    paths = [_by_turn(outcome) for outcome in outcomes if outcome.turn_ends]
    turns = enumerate(zip_longest(*paths), 1)
    return next((number for number, calls in turns if len(set(calls)) > 1), None)


def divergent_turns(cases: Sequence[CaseReport]) -> dict[int, int]:
    """How many cases first part in each turn."""
    counts = Counter(case.first_divergent_turn for case in cases)
    return {turn: counts[turn] for turn in sorted(filter(None, counts))}
