"""The measures of a run with their intervals. They are derived on reading, and never sealed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from heapq import nsmallest
from math import comb
from operator import attrgetter
from statistics import fmean

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import (
    MEASURES,
    SHARE,
    Interval,
    mean_interval,
    measure_interval,
    pairwise_agreement,
    wilson,
)
from dfah_coordinator.measures.similarity import path_similarity
from dfah_coordinator.measures.turns import sequence_of
from dfah_protocol.records.report import CaseReport, ReportRecord
from dfah_protocol.unrecorded import decisions_of


@dataclass(frozen=True)
class TaskEstimate:
    task: str
    cases: int
    dar: Interval | None
    tar_seq: Interval | None


def run_intervals(report: ReportRecord) -> dict[str, Interval | None]:
    """Each of MEASURES, `flag_rate` and `flip_rate`. One that no case has is None."""
    cases, decided = report.case_reports, report.decided_groups
    found = {name: measure_interval(cases, name) for name in MEASURES}
    flips = sum(case.has_decision_flip for case in cases)
    return {
        # The report's own figure is the point, since another order of sums may round otherwise.
        **{
            name: interval and replace(interval, point=attrgetter(MEASURES[name])(report))
            for name, interval in found.items()
        },
        "flag_rate": wilson(report.flagged_groups, decided) if decided else None,
        "flip_rate": wilson(flips, decided) if decided else None,
    }


def task_estimates(report: ReportRecord, most: int) -> tuple[list[TaskEstimate], int]:
    """The tasks that agree least, and how many tasks have an eligible case."""
    tasks: defaultdict[str, list[CaseReport]] = defaultdict(list)
    for case in report.case_reports:
        tasks[case.task].append(case)
    lowest = nsmallest(
        most,
        tasks.items(),
        key=lambda pair: fmean((case.dar or case.tar.seq) + case.tar.seq for case in pair[1]),
    )
    return [
        TaskEstimate(task, len(c), measure_interval(c, "dar"), measure_interval(c, "tar_seq"))
        for task, c in lowest
    ], len(tasks)


def coin_score(replays: int) -> float:
    """The DAR that tossing a fair coin is expected to score."""
    return 0.5 + comb(replays - 1, (replays - 1) // 2) / (1 << replays)


def pairwise_of(group: Group) -> tuple[float | None, float]:
    """The pairwise agreement of an eligible group's decisions, and of its tool sequences."""
    case, replays = group.report, group.replays
    if case is None:
        raise ValueError(f"{group.case_id!r} is ineligible, so it has no agreement")
    return (
        pairwise_agreement(decisions_of(replays)) if case.has_decision_flip else case.dar,
        1.0 if case.tar.seq == 1 else pairwise_agreement([sequence_of(o) for o in replays if o]),
    )


class PairwiseTally:
    """An observer: a case's modal share does not determine its pairwise agreement."""

    def __init__(self) -> None:
        self._decisions: Counter[tuple[str, float]] = Counter()
        self._paths: Counter[tuple[str, float]] = Counter()
        self._similarities: Counter[tuple[str, float]] = Counter()

    def __call__(self, group: Group) -> None:
        if group.report is not None:
            decisions, paths = pairwise_of(group)
            if decisions is not None:
                self._decisions[group.task, decisions] += 1
            self._paths[group.task, paths] += 1
            self._similarities[group.task, path_similarity(group)] += 1

    def intervals(self) -> dict[str, Interval | None]:
        samples = {
            "pairwise_dar": self._decisions,
            "pairwise_tar_seq": self._paths,
            "path_similarity": self._similarities,
        }
        return {
            name: mean_interval(sample, SHARE) if sample else None
            for name, sample in samples.items()
        }
