"""The agreement measures."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import reduce
from operator import add
from typing import Any

from dfah_protocol.records.episode import ToolCall, Trajectory
from dfah_protocol.records.report import CaseReport, TARReport
from dfah_protocol.records.suite import normal_label

ToolPath = Trajectory | Sequence[ToolCall] | Sequence[str]


class PathMode(StrEnum):
    """What must match for two paths to agree."""

    SEQ = auto()  # The names, in order and each in its turn.
    BAG = auto()  # How often each name occurs.
    SET = auto()  # Which names occur.
    STRONG = auto()  # In order: name, arguments, result and states.


@dataclass(frozen=True)
class AgreementResult:
    value: float
    denominator: int
    modes: tuple[Any, ...]
    tied: bool


@dataclass(frozen=True)
class ConfigReport:
    # These two are None if no case has a decision.
    dar: float | None
    tar: TARReport
    gap: float | None
    n_tasks: int
    n_cases: int


def _nonempty(values: Iterable[Any]) -> list[Any]:
    if not (listed := list(values)):
        raise ValueError("agreement needs at least one value")
    return listed


def modal_share(values: list[Any]) -> float:
    """The share of the most common value, in a list that is not empty."""
    if values.count(values[0]) == len(values):
        return 1.0
    return max(Counter(values).values()) / len(values)


def modal_agreement(values: Iterable[Hashable]) -> AgreementResult:
    counts = Counter(_nonempty(values))
    top = max(counts.values())
    modes = tuple(sorted((value for value, count in counts.items() if count == top), key=repr))
    return AgreementResult(top / counts.total(), counts.total(), modes, len(modes) > 1)


def first_anchored_agreement(values: Iterable[Any]) -> float:
    listed = _nonempty(values)
    return listed.count(listed[0]) / len(listed)


def _strong_identity(call: ToolCall | str) -> Hashable:
    if isinstance(call, str):
        raise ValueError(
            "strong agreement compares arguments and results; give ToolCalls, not names"
        )
    return call.name, call.argument_hash, call.output_hash, call.result_state, call.execution_state


def path_key(path: ToolPath, mode: PathMode | str = PathMode.SEQ) -> Hashable:
    if isinstance(path, Trajectory):
        if not path.state.observed:
            raise ValueError(f"a trajectory that is {path.state} has no path to compare")
        key = path_key(path.tool_calls, mode)
        is_ordered = PathMode(mode) in (PathMode.SEQ, PathMode.STRONG)
        return (key, path.turn_ends) if path.turn_ends and is_ordered else key
    if isinstance(path, str):
        raise ValueError(f"a path is a list of calls or of tool names, not the text {path[:40]!r}")
    mode, calls = PathMode(mode), list[ToolCall | str](path)
    if mode is PathMode.STRONG:
        return tuple(map(_strong_identity, calls))
    names = tuple(call if isinstance(call, str) else call.name for call in calls)
    if mode is PathMode.SEQ:
        return names
    return tuple(sorted(names)) if mode is PathMode.BAG else frozenset(names)


def dar(decisions: Iterable[str]) -> float:
    """Decision agreement: the share of replays that gave the most common decision."""
    labels = _nonempty(map(normal_label, decisions))
    if not all(labels):
        raise ValueError("a blank decision is missing, so it cannot agree with another")
    return modal_share(labels)


def tar(paths: Iterable[ToolPath], mode: PathMode | str = PathMode.SEQ) -> float:
    """Tool-path agreement: the share of replays that took the most common path."""
    return modal_share(_nonempty(path_key(path, mode) for path in paths))


def delta_dt(decisions: Iterable[str], paths: Iterable[ToolPath]) -> float:
    """The gap: DAR minus TAR by sequence."""
    decisions, paths = list(decisions), list(paths)
    if len(decisions) != len(paths):
        raise ValueError(
            f"{len(decisions)} decisions but {len(paths)} paths; the gap needs an identical "
            "episode denominator, so give one of each"
        )
    return dar(decisions) - tar(paths)


def _mean(values: Sequence[float]) -> float:
    # A gate has no tolerance, so the last bit must be that of dfah-bench on Python 3.11.
    # `sum` rounds otherwise from 3.12 on, and every machine must get the same report.
    return reduce(add, values) / len(values)


def task_weighted(case_reports: Iterable[CaseReport]) -> ConfigReport:
    """The mean within each task, and then the mean of the tasks."""
    by_task = defaultdict(list)
    for case in _nonempty(case_reports):
        by_task[case.task].append(case)
    tasks = by_task.values()
    # Free text has no decision, so DAR and the gap are of the other cases.
    decided = [[case for case in cases if case.dar is not None] for cases in tasks]
    mean_dar = gap = None
    if decided := list(filter(None, decided)):
        mean_dar = _mean([_mean([case.dar or 0 for case in cases]) for cases in decided])
        gap = mean_dar - _mean([_mean([case.tar.seq for case in cases]) for cases in decided])
    mean_tar = {
        mode: _mean([_mean([getattr(case.tar, mode) for case in cases]) for cases in tasks])
        for mode in map(str, PathMode)
    }
    return ConfigReport(
        dar=mean_dar,
        tar=TARReport.model_validate(mean_tar),
        gap=gap,
        n_tasks=len(tasks),
        n_cases=sum(map(len, tasks)),
    )
