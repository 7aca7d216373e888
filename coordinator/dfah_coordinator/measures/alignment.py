"""Lines up the tool paths of a case's replays, and finds where they first part."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from enum import StrEnum, auto
from os.path import commonprefix
from typing import Any

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.tool_variation import numbered
from dfah_protocol.canonical import canonical_json
from dfah_protocol.formats.pack import Outcome, Step

_STEPS_BEFORE_DIVERGENCE = 3
# For each lane, the position of its call in this row, if it has one.
_Positions = list[int | None]
# From a tool and its arguments, those that count towards the identity of the call.
_Identifying = Callable[[str, Any], Any]


class Change(StrEnum):
    """How a lane differs from the first lane at one step."""

    SKIPPED = auto()
    ADDED = auto()
    REPEATED = auto()
    MOVED = auto()
    REPLACED = auto()
    ARGUMENTS = auto()
    RESULT = auto()


@dataclass(frozen=True)
class Lane:
    """Replays that did exactly the same. A path that was not captured is not an empty one."""

    replays: list[int]
    decision: str | None
    error: str | None
    captured: bool


@dataclass(frozen=True)
class Cell:
    tool: str | None
    change: Change | None = None
    # The captured arguments that differ between lanes, as JSON. None where one was not passed.
    arguments: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class AlignedStep:
    step: int
    cells: list[Cell]


@dataclass(frozen=True)
class Alignment:
    """The first lane has the usual decision. `first_divergence` is a step, counted from 1."""

    lanes: list[Lane]
    rows: list[AlignedStep]
    first_divergence: int | None
    replays_left_out: int
    later_steps_left_out: bool


def _lanes(group: Group, most: int) -> list[tuple[Lane, Outcome]]:
    alike: defaultdict[Hashable, list[tuple[int, Outcome]]] = defaultdict(list)
    for replay, each in enumerate(group.replays):
        if each is not None:
            path = each.trajectory_state, each.tool_names, each.tool_identities
            alike[each.decision, each.error_kind, path].append((replay, each))
    lanes = []
    for members in alike.values():
        outcome, replays = members[0][1], [replay for replay, _ in members]
        captured = outcome.trajectory_state.observed
        lanes.append((Lane(replays, outcome.decision, outcome.error_kind, captured), outcome))
    decisions = Counter(each.decision for each in group.replays if each and each.decision)
    sequences = Counter(each.tool_names for each in group.replays if each)
    calls = Counter(call for path in sequences.elements() for call in numbered(path))
    ran = sequences.total()

    def usualness(pair: tuple[Lane, Outcome]) -> tuple[int, ...]:
        lane, outcome = pair
        decided = decisions[outcome.decision or ""]
        # Among paths that are equally common, the one nearest the rest. Otherwise one replay's
        # skipped call could be shown as an extra call of all the others.
        nearness = sum(2 * calls[call] - ran for call in numbered(outcome.tool_names))
        return lane.captured, decided, sequences[outcome.tool_names], nearness, len(lane.replays)

    lanes.sort(key=usualness, reverse=True)
    # If there are too many, each decision and then each sequence of tools is shown once first.
    seen: set[Hashable] = set()
    staleness = []
    for _, outcome in lanes:
        staleness.append((outcome.decision in seen, outcome.tool_names in seen))
        seen.update((outcome.decision, outcome.tool_names))
    return [lanes[n] for n in sorted(sorted(range(len(lanes)), key=staleness.__getitem__)[:most])]


def _merged(paths: list[tuple[str, ...]], start: int) -> list[tuple[str, _Positions]]:
    """Rows that hold every path in order, with calls of one tool sharing a row where they can."""
    shared = len(commonprefix(paths))
    rows: list[tuple[str, _Positions]] = []
    for lane, path in enumerate(paths):
        matcher = SequenceMatcher(None, [tool for tool, _ in rows[shared:]], path[shared:], False)
        opcodes = [("equal" if lane else "insert", -shared, 0, -shared, 0), *matcher.get_opcodes()]
        merged = []
        for tag, row_start, row_stop, call_start, call_stop in opcodes:
            kept = rows[shared + row_start : shared + row_stop]
            calls = range(shared + call_start, shared + call_stop)
            if tag != "equal":
                merged += kept
                kept = [(path[call], [None] * len(paths)) for call in calls]
            for (_, positions), call in zip(kept, calls, strict=True):
                positions[lane] = start + call
            merged += kept
        rows = merged
    return rows


def _compacted(rows: list[tuple[str, _Positions]]) -> list[_Positions]:
    """Calls that stand in one another's place share a row."""
    compact: list[_Positions] = []
    for _, positions in rows:
        pairs = list(zip(compact[-1], positions, strict=True)) if compact else []
        if pairs and all(None in pair for pair in pairs):
            compact[-1] = [below if above is None else above for above, below in pairs]
        else:
            compact.append(positions)
    return compact


def _differing_arguments(
    outcomes: list[Outcome], positions: _Positions, identifying: _Identifying
) -> dict[int, dict[str, str | None]]:
    """By lane. Empty unless the run captured arguments."""
    given: dict[int, dict[str, Any]] = {}
    for lane, (outcome, position) in enumerate(zip(outcomes, positions, strict=True)):
        captured = outcome.extras and outcome.extras.arguments_json
        if position is not None and captured and (text := captured[position]) is not None:
            given[lane] = identifying(outcome.tool_names[position], json.loads(text))
    differing: dict[int, dict[str, str | None]] = {lane: {} for lane in given}
    for name in sorted({name for arguments in given.values() for name in arguments}):
        values = [canonical_json(a[name]).decode() if name in a else None for a in given.values()]
        if len(set(values)) > 1:
            for lane, value in zip(given, values, strict=True):
                differing[lane][name] = value
    return differing


def _change(step: Step | None, first: Step | None, own: Outcome, other: Outcome) -> Change | None:
    if step == first or (call := step or first) is None:
        return None
    if step and first:
        if step.name != first.name:
            return Change.REPLACED
        return Change.RESULT if step.arguments_hash == first.arguments_hash else Change.ARGUMENTS
    ours, theirs = own.tool_names.count(call.name), other.tool_names.count(call.name)
    if step is None:
        return Change.SKIPPED if ours < theirs else Change.MOVED
    if ours <= theirs:
        return Change.MOVED
    return Change.REPEATED if theirs else Change.ADDED


def _cells(
    positions: _Positions,
    outcomes: list[Outcome],
    paths: list[list[Step]],
    identifying: _Identifying,
) -> list[Cell]:
    steps = [None if at is None else path[at] for path, at in zip(paths, positions, strict=True)]
    arguments: dict[int, dict[str, str | None]] = {}
    for tool in {step.name for step in steps if step}:
        calls = {lane: step for lane, step in enumerate(steps) if step and step.name == tool}
        if len({step.arguments_hash for step in calls.values()}) > 1:
            own = [at if lane in calls else None for lane, at in enumerate(positions)]
            arguments |= _differing_arguments(outcomes, own, identifying)
    return [
        Cell(
            step.name if step else None,
            _change(step, steps[0], outcomes[lane], outcomes[0]),
            arguments.get(lane, {}),
        )
        for lane, step in enumerate(steps)
    ]


def _window_start(paths: Sequence[list[Step]], most_steps: int) -> int:
    if all(len(path) <= most_steps for path in paths):
        return 0
    for position, steps in enumerate(zip(*paths, strict=False)):
        if len(set(steps)) > 1:
            return max(0, position - _STEPS_BEFORE_DIVERGENCE)
    lengths = set(map(len, paths))
    return max(0, min(lengths) - _STEPS_BEFORE_DIVERGENCE) if len(lengths) > 1 else 0


def align(
    group: Group,
    *,
    most_lanes: int,
    most_steps: int,
    identifying: _Identifying = lambda _, given: given,
) -> Alignment:
    """Of long paths, the rows cover `most_steps` calls from just before the first divergence."""
    chosen = _lanes(group, most_lanes)
    lanes = [lane for lane, _ in chosen]
    outcomes = [outcome for lane, outcome in chosen if lane.captured]
    paths = [list(outcome.steps()) for outcome in outcomes]
    start = _window_start(paths, most_steps)
    stop = start + most_steps
    cut = [lane for lane, path in enumerate(paths) if len(path) > stop]
    rows: list[AlignedStep] = []
    for positions in _compacted(_merged([each.tool_names[start:stop] for each in outcomes], start)):
        cells = _cells(positions, outcomes, paths, identifying)
        cells += [Cell(None)] * (len(lanes) - len(outcomes))
        rows.append(AlignedStep(start + len(rows) + 1, cells))
        # Past the end of a path that was cut, its calls would look skipped.
        if any(positions[lane] == stop - 1 for lane in cut):
            break
    divergence = next((row.step for row in rows if any(cell.change for cell in row.cells)), None)
    ran = sum(outcome is not None for outcome in group.replays)
    return Alignment(lanes, rows, divergence, ran - sum(len(x.replays) for x in lanes), bool(cut))
