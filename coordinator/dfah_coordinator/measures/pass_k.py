"""pass^k: the chance that k replays of a case all succeed (Yao et al., arXiv:2406.12045)."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import fsum

from dfah_protocol.formats.plan import Scorer


class PassTally:
    """The replays of each case under one score. It gives nothing unless every score is 0 or 1."""

    def __init__(self, scorer: Scorer) -> None:
        self._success = int(scorer.higher_is_better)
        # On a scale from 0 to 5, a 1 is no success.
        self._is_yes_or_no = scorer.lowest in (None, 0) and scorer.highest in (None, 1)
        # By task, how many cases had each number of successes and of scored replays.
        self._cases: defaultdict[str, Counter[tuple[int, int]]] = defaultdict(Counter)

    def add(self, task: str, scores: Sequence[float]) -> None:
        if scores.count(0) + scores.count(1) < len(scores):
            self._is_yes_or_no = False
        elif scores:
            self._cases[task][scores.count(self._success), len(scores)] += 1

    def result(self) -> tuple[list[float], list[int]] | tuple[None, None]:
        """pass^k from k = 1, and how many cases have the k scored replays that each needs.

        Like a score's mean, it is the mean within each task and then of the tasks.
        """
        if not (self._is_yes_or_no and self._cases):
            return None, None
        by_task = [_curve(cases) for cases in self._cases.values()]
        values, covered = [], []
        for k in range(max(map(len, by_task))):
            tasks = [curve[k] for curve in by_task if k < len(curve)]
            values.append(fsum(mean for mean, _ in tasks) / len(tasks))
            covered.append(sum(cases for _, cases in tasks))
        return values, covered


def _curve(cases: Counter[tuple[int, int]]) -> list[tuple[float, int]]:
    """For each k, the mean of C(successes, k) / C(replays, k), and the cases that it is over."""
    chances, curve = dict.fromkeys(cases, 1.0), []
    for k in range(max(replays for _, replays in cases)):
        chances = {
            (successes, replays): chance * max(0, successes - k) / (replays - k)
            for (successes, replays), chance in chances.items()
            if replays > k
        }
        count = sum(map(cases.__getitem__, chances))
        curve.append(
            (fsum(chance * cases[kind] for kind, chance in chances.items()) / count, count)
        )
    return curve
