"""Which decisions were given for each expected label."""

from collections import Counter
from dataclasses import dataclass

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.scores import failed_by_itself
from dfah_protocol.plan import Plan


@dataclass(frozen=True)
class ConfusionRow:
    expected: str
    # Episodes by their decision.
    decided: dict[str, int]
    # Episodes that failed by their own doing, or whose answer could not be read.
    no_decision: int

    @property
    def episodes(self) -> int:
        return sum(self.decided.values()) + self.no_decision


@dataclass(frozen=True)
class Confusion:
    """It counts episodes, so unlike a score it does not weight tasks alike."""

    labels: list[str]
    rows: list[ConfusionRow]
    # Episodes that were lost, or whose trace could not be read.
    left_out: int
    # Cases that were played, and whose `expected` is missing or is not one of the decisions.
    unlabelled_cases: int


class ConfusionTally:
    """An observer."""

    def __init__(self, plan: Plan) -> None:
        self._ontology = plan.manifest.decision_ontology
        self._expected = dict(zip(plan.case_ids, plan.expected_labels, strict=True))
        self._counts: Counter[tuple[str, str | None]] = Counter()
        self._left_out = self._unlabelled = 0

    def __call__(self, group: Group) -> None:
        if (expected := self._expected[group.case_id]) is None:
            self._unlabelled += any(group.replays)
            return
        for outcome in filter(None, group.replays):
            if outcome.decision is not None or failed_by_itself(outcome):
                self._counts[expected, outcome.decision] += 1
            else:
                self._left_out += 1

    def result(self) -> Confusion:
        counts, wanted = self._counts, {expected for expected, _ in self._counts}
        used = wanted | {decision for _, decision in counts}
        labels = [label for label in self._ontology if label in used]
        rows = [
            ConfusionRow(label, {each: counts[label, each] for each in labels}, counts[label, None])
            for label in labels
            if label in wanted
        ]
        return Confusion(labels, rows, self._left_out, self._unlabelled)
