"""The figures on which two runs are compared, and the verdicts that they give together."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import hypot, isfinite
from statistics import fmean
from typing import Literal

from dfah_coordinator.measures.intervals import (
    LEVEL,
    Difference,
    Interval,
    Scale,
    Verdict,
    mean_interval,
    paired_difference,
    small_tasks_merged,
    weighted_mean,
    wilson,
)

# How many cases of each task had each value in A and in B.
Pairs = Counter[tuple[str, float, float]]
# Newcombe's interval overdraws its risk with few replays. This share of the risk makes up for it.
_RISK_OVER_REPLAYS = 0.6


@dataclass(frozen=True)
class Measured(Difference):
    """A difference, with each run's mean over the paired cases that have the figure."""

    a: float
    b: float
    cases: int


@dataclass(frozen=True)
class Figure:
    name: str
    cases: int
    higher_is_better: bool
    means: tuple[float, float]
    difference_at: Callable[[float], Difference]
    # Figures that moved alike are one test. None if it never moved, which adds no risk.
    movement: Hashable
    # What a margin of 1 stands for. It is not finite for a score with no declared range.
    unit: float = 1.0
    # The most that B can have gained by leaving more episodes out of the figure than A.
    hidden_loss: float = 0.0

    @cached_property
    def measured(self) -> Measured:
        a, b = self.means
        return Measured(**vars(self.difference_at(LEVEL)), a=a, b=b, cases=self.cases)

    def losses(self, found: Interval) -> tuple[float, float]:
        """The least and the most that B may have lost."""
        return (-found.high, -found.low) if self.higher_is_better else (found.low, found.high)


def _sample(pairs: Pairs, of_a: int, of_b: int) -> Counter[tuple[str, float]]:
    sample: Counter[tuple[str, float]] = Counter()
    for (task, a, b), count in pairs.items():
        # Rounded, so that 1 - 2/3 and 2/3 - 1/3 are one value.
        sample[task, round(of_a * a + of_b * b, 14)] += count
    return small_tasks_merged(sample)


def over_cases(name: str, pairs: Pairs, scale: Scale, *, higher_is_better: bool = True) -> Figure:
    changes = _sample(pairs, -1, 1)
    return Figure(
        name,
        pairs.total(),
        higher_is_better,
        (weighted_mean(_sample(pairs, 1, 0)), weighted_mean(_sample(pairs, 0, 1))),
        lambda level: paired_difference(
            changes, scale, higher_is_better=higher_is_better, level=level
        ),
        frozenset(changes.items()) if any(change for _, change in changes) else None,
    )


def over_replays(
    name: str,
    a: Sequence[float],
    b: Sequence[float],
    scale: Scale,
    *,
    higher_is_better: bool = True,
) -> Figure:
    """Two runs' replays are independent, so the margins of their means add as in Newcombe's."""
    is_share = (scale.lowest, scale.highest) == (0, 1) and {*a, *b} <= {0, 1}

    def interval(values: Sequence[float], level: float) -> Interval:
        if is_share:
            return wilson(round(sum(values)), len(values), level=level)
        return mean_interval([("", value) for value in values], scale, level=level)

    def difference_at(level: float) -> Difference:
        ours, theirs = (interval(each, 1 - (1 - level) * _RISK_OVER_REPLAYS) for each in (a, b))
        point = theirs.point - ours.point
        low = point - hypot(theirs.point - theirs.low, ours.high - ours.point)
        high = point + hypot(theirs.high - theirs.point, ours.point - ours.low)
        return Difference.judged(Interval(point, low, high), higher_is_better)

    values = tuple(sorted(a)), tuple(sorted(b))
    movement = values if len({*a, *b}) > 1 else None
    return Figure(name, 1, higher_is_better, (fmean(a), fmean(b)), difference_at, movement)


def shared_level(figures: Sequence[Figure]) -> float:
    """The figures share one 5% risk of a false verdict."""
    return 1 - (1 - LEVEL) / max(1, len({figure.movement for figure in figures} - {None}))


def overall(figures: Sequence[Figure]) -> tuple[Verdict, list[str]]:
    """Worse in any one figure is worse."""
    level = shared_level(figures)
    moved = [each for each in figures if each.measured.verdict is not Verdict.INCONCLUSIVE]
    verdicts = [(each.name, each.difference_at(level).verdict) for each in moved]
    for verdict in (Verdict.WORSE, Verdict.BETTER):
        if names := [name for name, found in verdicts if found is verdict]:
            return verdict, names
    return Verdict.INCONCLUSIVE, []


@dataclass(frozen=True)
class MarginCheck:
    margin: float
    verdict: Literal["no_worse", "worse", "inconclusive"]
    # The figures that lost more than the margin or, if none is shown to have, that may have.
    decided_by: list[str]
    # Scores with no declared range. A margin has no unit for them, so any loss that is shown fails.
    without_range: list[str]


def check_margin(figures: Sequence[Figure], margin: float, lacking: Sequence[str]) -> MarginCheck:
    """Every figure must clear the margin, so passing needs no correction for their number.

    `lacking` names figures of A that could not be compared. They may have lost anything.
    """
    level = shared_level(figures)
    unclear, worse = list(lacking), []
    for each in figures:
        allowed = margin * each.unit if isfinite(each.unit) else 0.0
        if each.losses(each.measured)[1] + each.hidden_loss <= allowed:
            continue
        if each.losses(each.difference_at(level))[0] > allowed:
            worse.append(each.name)
        elif isfinite(each.unit):
            unclear.append(each.name)
    verdict: Literal["no_worse", "inconclusive"] = "inconclusive" if unclear else "no_worse"
    without_range = [each.name for each in figures if not isfinite(each.unit)]
    return MarginCheck(margin, "worse" if worse else verdict, worse or unclear, without_range)
