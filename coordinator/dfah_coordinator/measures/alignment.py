"""Lines up the tool paths of a case's replays, and finds where they first part."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from enum import StrEnum, auto
from itertools import takewhile
from typing import Any

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.tool_variation import numbered
from dfah_coordinator.measures.turns import names_by_turn, turn_of_each_call
from dfah_protocol.canonical import canonical_json
from dfah_protocol.formats.pack import Outcome, Step

_STEPS_BEFORE_DIVERGENCE = 3
# For each lane, the position of its call in this row, if it has one.
_Positions = list[int | None]
# The turn of a call, and its tool.
_Call = tuple[int, str]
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
    # Only in a conversation.
    turn: int | None = None


@dataclass(frozen=True)
class Alignment:
    """The first lane has the usual decision. `first_divergence` is a step, counted from 1."""

    lanes: list[Lane]
    rows: list[AlignedStep]
    first_divergence: int | None
    replays_left_out: int
    later_steps_left_out: bool
    first_divergent_turn: int | None = None


def _lanes(group: Group, most: int) -> list[tuple[Lane, Outcome]]:
    alike: defaultdict[Hashable, list[tuple[int, Outcome]]] = defaultdict(list)
    for replay, each in enumerate(group.replays):
        if each is not None:
            path = each.trajectory_state, names_by_turn(each), each.tool_identities
            alike[each.decision, each.error_kind, path].append((replay, each))
    lanes = []
    for members in alike.values():
        outcome, replays = members[0][1], [replay for replay, _ in members]
        captured = outcome.trajectory_state.observed
        lanes.append((Lane(replays, outcome.decision, outcome.error_kind, captured), outcome))
    decisions = Counter(each.decision for each in group.replays if each and each.decision)
    sequences = Counter(names_by_turn(each) for each in group.replays if each)
    calls = Counter(call for path in sequences.elements() for call in numbered(path))
    ran = sequences.total()

    def usualness(pair: tuple[Lane, Outcome]) -> tuple[int, ...]:
        lane, outcome = pair
        decided, names = decisions[outcome.decision or ""], names_by_turn(outcome)
        # Among paths that are equally common, the one nearest the rest. Otherwise one replay's
        # skipped call could be shown as an extra call of all the others.
        nearness = sum(2 * calls[call] - ran for call in numbered(names))
        return lane.captured, decided, sequences[names], nearness, len(lane.replays)

    lanes.sort(key=usualness, reverse=True)
    # If there are too many, each decision and then each sequence of tools is shown once first.
    seen: set[Hashable] = set()
    staleness = []
    for _, outcome in lanes:
        staleness.append((outcome.decision in seen, names_by_turn(outcome) in seen))
        seen.update((outcome.decision, names_by_turn(outcome)))
    kept = [lanes[n] for n in sorted(sorted(range(len(lanes)), key=staleness.__getitem__)[:most])]
    return _dissent_second(kept)


def _dissent_second(lanes: list[tuple[Lane, Outcome]]) -> list[tuple[Lane, Outcome]]:
    """The lane that differs most seriously from the first goes beside it, where it is in view."""

    def likeness(position: int) -> tuple[bool, ...]:
        (usual, first), (lane, outcome) = lanes[0], lanes[position]
        is_same_path = names_by_turn(outcome) == names_by_turn(first)
        return not lane.captured, lane.decision == usual.decision, is_same_path

    if len(lanes) > 2:
        lanes.insert(1, lanes.pop(min(range(1, len(lanes)), key=likeness)))
    return lanes


def _merged(paths: list[list[_Call]], start: int) -> list[tuple[_Call, _Positions]]:
    """Rows that hold every path in order, with calls of one tool sharing a row where they can."""
    shared = sum(
        1 for _ in takewhile(lambda calls: len(set(calls)) == 1, zip(*paths, strict=False))
    )
    rows: list[tuple[_Call, _Positions]] = []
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
        rows = sorted(merged, key=lambda row: row[0][0])
    return rows


def _compacted(rows: list[tuple[_Call, _Positions]]) -> list[tuple[int, _Positions]]:
    """Calls that stand in one another's place share a row. Each row comes with its turn."""
    compact: list[tuple[int, _Positions]] = []
    for (turn, _), positions in rows:
        is_same_turn = compact and compact[-1][0] == turn
        pairs = list(zip(compact[-1][1], positions, strict=True)) if is_same_turn else []
        if pairs and all(None in pair for pair in pairs):
            compact[-1] = turn, [below if above is None else above for above, below in pairs]
        else:
            compact.append((turn, positions))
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


def _window_start(paths: Sequence[Sequence[Hashable]], most_steps: int) -> int:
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
    turns = list(map(turn_of_each_call, outcomes))
    steps = [list(zip(*pair, strict=True)) for pair in zip(turns, paths, strict=True)]
    start = _window_start(steps, most_steps)
    stop = start + most_steps
    cut = [lane for lane, path in enumerate(paths) if len(path) > stop]
    rows: list[AlignedStep] = []
    calls = [[(turn, step.name) for turn, step in path[start:stop]] for path in steps]
    # A replay that failed has no boundaries, so the turns of its calls are unknown.
    has_turns = all(each.turn_ends for each in outcomes if each.tool_names) and any(
        each.turn_ends for each in outcomes
    )
    if not has_turns:
        calls = [[(1, tool) for _, tool in path] for path in calls]
    for turn, positions in _compacted(_merged(calls, start)):
        cells = _cells(positions, outcomes, paths, identifying)
        cells += [Cell(None)] * (len(lanes) - len(outcomes))
        rows.append(AlignedStep(start + len(rows) + 1, cells, turn if has_turns else None))
        # Past the end of a path that was cut, its calls would look skipped.
        if any(positions[lane] == stop - 1 for lane in cut):
            break
    parting = next((row for row in rows if any(cell.change for cell in row.cells)), None)
    ran = sum(outcome is not None for outcome in group.replays)
    left_out = ran - sum(len(lane.replays) for lane in lanes)
    step, turn_of_step = (parting.step, parting.turn) if parting else (None, None)
    return Alignment(lanes, rows, step, left_out, bool(cut), turn_of_step)
