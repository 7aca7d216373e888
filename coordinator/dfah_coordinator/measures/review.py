"""Which cases a reviewer should look at first."""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import StrEnum, auto
from operator import itemgetter

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.similarity import path_similarity
from dfah_protocol.records.report import CaseReport

# Bounds the memory of a run with thousands of replays of each case.
_MOST_KEPT_EPISODES = 200_000


class Finding(StrEnum):
    """The most serious way in which the replays of a case differ, most serious first."""

    DECISION_FLIP = auto()
    TOOL_SET = auto()
    MULTIPLICITY = auto()
    ORDER_ONLY = auto()
    ARGUMENT_OR_RESULT = auto()
    NONE = auto()


_SERIOUSNESS = {finding.value: position for position, finding in enumerate(Finding)}
_FINDINGS = list(Finding)
_Rank = tuple[int, float, float, float, float, str, str]


def _seriousness(case: CaseReport) -> int:
    return 0 if case.has_decision_flip else _SERIOUSNESS[case.path_variation_kind]


def finding_of(case: CaseReport) -> Finding:
    return _FINDINGS[_seriousness(case)]


def review_rank(case: CaseReport, similarity: float = 0) -> _Rank:
    """A report that is apart from its run has no paths, and so gives no `similarity`."""
    return (
        _seriousness(case),
        similarity,
        case.dar or 1.0,
        case.tar.seq,
        case.tar.strong,
        case.task,
        case.case_id,
    )


def count_findings(cases: Iterable[CaseReport]) -> dict[Finding, int]:
    counts = Counter(map(_seriousness, cases))
    return {finding: counts[position] for position, finding in enumerate(Finding)}


def decision_counts(group: Group) -> list[tuple[str, int]]:
    """The most common first."""
    counts = Counter(each.decision for each in group.replays if each and each.decision)
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


class ReviewQueue:
    """An observer that keeps the head of the queue, and some ineligible groups.

    Of the cases that did not vary, those that `stand_out` come first.
    """

    def __init__(self, most: int, stand_out: Callable[[Group], bool] = lambda _: False) -> None:
        self._stand_out = stand_out
        self._most = most
        self._ranked: list[tuple[_Rank, Group]] = []
        self._last: _Rank | None = None
        self._failed: list[Group] = []
        self._unfinished: list[Group] = []

    def __call__(self, group: Group) -> None:
        most = min(self._most, _MOST_KEPT_EPISODES // len(group.replays))
        if group.report is None:
            kept = self._unfinished if None in group.replays else self._failed
            if len(kept) < most:
                kept.append(group)
            return
        rank = review_rank(group.report, path_similarity(group))
        if rank[0] == _SERIOUSNESS[Finding.NONE] and self._stand_out(group):
            rank = review_rank(group.report, similarity=0)
        if self._last is None or rank < self._last:
            self._ranked.append((rank, group))
            self._most = most
            if len(self._ranked) > 2 * most:
                self._trim()
                self._last = self._ranked[-1][0]

    def _trim(self) -> None:
        self._ranked.sort(key=itemgetter(0))
        del self._ranked[self._most :]

    def head(self) -> list[Group]:
        """Eligible groups in the order of review, which ends with those that did not vary."""
        self._trim()
        return [group for _, group in self._ranked]

    def ineligible(self) -> list[Group]:
        """Those that failed come before those that have replays yet to run."""
        return (self._failed + self._unfinished)[: self._most]
