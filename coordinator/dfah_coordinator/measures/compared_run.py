"""What a comparison keeps of each run while it is read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, TypeVar

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.review import decision_counts
from dfah_coordinator.measures.scores import case_scores
from dfah_coordinator.measures.turns import names_by_turn
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.records.report import CaseReport

# As in a sign test, fewer cases give no verdict, however far they move.
FEWEST_CASES = 6
DecisionCounts = tuple[tuple[str, int], ...]
_Value = TypeVar("_Value", str, tuple[str, ...])


@dataclass(frozen=True, slots=True)
class Modes:
    """What a case did most often. A tie gives several. If every replay strayed, no decision."""

    decisions: tuple[str, ...]
    paths: tuple[tuple[str, ...], ...]


def _modes(values: list[_Value]) -> tuple[_Value, ...]:
    if not values or values.count(values[0]) == len(values):
        return tuple(values[:1])
    counts = Counter(values)
    top = max(counts.values())
    return tuple(sorted(value for value, count in counts.items() if count == top))


class CaseScore(NamedTuple):
    task: str
    mean: float | None
    # The share of the case's episodes that should have counted in the mean, and do not.
    unseen: float


class ComparedRun:
    """An observer. Scores need the plan, so `add_scores` observes a second pass."""

    def __init__(self) -> None:
        self.eligible: dict[str, tuple[CaseReport, Modes]] = {}
        # The cases that are ineligible although all of their replays ran.
        self.failed: set[str] = set()
        # By scorer and then by case.
        self.scores: dict[str, dict[str, CaseScore]] = {}
        # Kept whole, since a run of very few cases may be judged over its replays.
        self.first_groups: dict[str, Group] = {}
        # Of the eligible cases, each decision with its count, the most common first.
        self.decisions: dict[str, DecisionCounts] = {}
        self._shared: dict[Modes, Modes] = {}
        self._shared_counts: dict[DecisionCounts, DecisionCounts] = {}

    def __call__(self, group: Group) -> None:
        if len(self.first_groups) < FEWEST_CASES:
            self.first_groups[group.case_id] = group
        if group.report is not None:
            modes = Modes(
                _modes([each.decision for each in group.replays if each and each.decision]),
                _modes([names_by_turn(each) for each in group.replays if each]),
            )
            self.eligible[group.case_id] = group.report, self._shared.setdefault(modes, modes)
            counts = tuple(decision_counts(group))
            self.decisions[group.case_id] = self._shared_counts.setdefault(counts, counts)
        elif all(group.replays):
            self.failed.add(group.case_id)

    def add_scores(self, scorers: Sequence[Scorer], group: Group) -> None:
        for scorer in scorers:
            found = case_scores(group, scorer)
            if episodes := len(found.given) + found.missing:
                counted = found.counted
                self.scores.setdefault(scorer.name, {})[group.case_id] = CaseScore(
                    group.task, fmean(counted) if counted else None, 1 - len(counted) / episodes
                )

    def has_tried(self, case_id: str) -> bool:
        return case_id in self.eligible or case_id in self.failed
