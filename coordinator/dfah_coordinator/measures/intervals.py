"""How far a measure might move on other cases of the same kind. The case is the unit.

Intervals are percentile bootstraps that resample cases within each task. A plain bootstrap is too
sure of a small sample, so two things widen it: Student's correction, and an allowance for a kind of
case that the sample happened to miss. Without the second, equal cases would give zero width.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from math import fsum, inf, pi, sqrt, tan
from operator import attrgetter
from random import Random
from statistics import NormalDist

from dfah_protocol.records.report import CaseReport

LEVEL = 0.95
DRAWS = 2000
SEED = 42
# Beyond this many cases, the bootstrap's distribution is drawn from its normal limit.
_MOST_RESAMPLED_CASES = 500
# A (task, value) pair for each case, or a count of such pairs.
Sample = Iterable[tuple[str, float]] | Mapping[tuple[str, float], int]
# The name of each measure, and where a CaseReport holds it.
MEASURES = {
    "dar": "dar",
    "tar_seq": "tar.seq",
    "tar_bag": "tar.bag",
    "tar_set": "tar.set",
    "tar_strong": "tar.strong",
    "gap": "gap",
}


@dataclass(frozen=True)
class Scale:
    """The range of a per-case value, and how far from the mean a missed case is taken to lie."""

    lowest: float
    highest: float
    step: float


# A third is one dissenting replay in three.
AGREEMENT = Scale(0.0, 1.0, 1 / 3)
GAP = Scale(-1.0, 1.0, 1 / 3)
YES_OR_NO = Scale(0.0, 1.0, 1.0)
UNBOUNDED = Scale(-inf, inf, 0.0)


@dataclass(frozen=True)
class Interval:
    point: float
    low: float
    high: float


class Verdict(StrEnum):
    BETTER = auto()
    WORSE = auto()
    INCONCLUSIVE = auto()


@dataclass(frozen=True)
class Difference(Interval):
    """After minus before. The verdict is inconclusive when the interval holds zero."""

    verdict: Verdict


class _Stratum:
    """Cases that are resampled together, and their share of the overall mean."""

    def __init__(self, counts: Counter[float], weight: float) -> None:
        self.counts, self.weight, self.size = counts, weight, counts.total()
        self.mean = fsum(value * count for value, count in counts.items()) / self.size

    def variance(self) -> float:
        """Of this stratum's part in the overall mean."""
        squares = fsum((value - self.mean) ** 2 * count for value, count in self.counts.items())
        return self.weight**2 * squares / (self.size * (self.size - 1))

    def deviations(self) -> list[float]:
        """Scaled so that the sum of a resample has that variance."""
        factor = self.weight / sqrt(self.size * (self.size - 1))
        return [(value - self.mean) * factor for value in sorted(self.counts.elements())]


def _strata(sample: Sample) -> list[_Stratum]:
    tasks: defaultdict[str, Counter[float]] = defaultdict(Counter)
    for (task, value), count in Counter(sample).items():
        tasks[task][value] = count
    if not tasks:
        raise ValueError("an interval needs at least one case")
    strata = [_Stratum(c, 1 / len(tasks)) for _, c in sorted(tasks.items()) if c.total() > 1]
    # A task of one case shows no spread of its own, so such tasks are resampled as one.
    if lone := Counter(value for c in tasks.values() if c.total() == 1 for value in c):
        strata.append(_Stratum(lone, lone.total() / len(tasks)))
    return sorted(strata, key=attrgetter("size"))


def _mean(strata: list[_Stratum]) -> float:
    return fsum(s.weight * s.mean for s in strata) / fsum(s.weight for s in strata)


def _resampled_shifts(strata: list[_Stratum], draws: int, random: Random) -> list[float]:
    """How far each resample's mean lies from the sample's, in order."""
    shifts, room, variance = [0.0] * draws, _MOST_RESAMPLED_CASES, 0.0
    for stratum in strata:
        if len(stratum.counts) == 1:
            continue
        room -= stratum.size
        if room < 0:
            variance += stratum.variance()
            continue
        values = stratum.deviations()
        shifts = [shift + sum(random.choices(values, k=len(values))) for shift in shifts]
    if variance:
        normal = NormalDist(0, sqrt(variance))
        quantiles = [normal.inv_cdf((draw + 0.5) / draws) for draw in range(draws)]
        shifts = [shift + quantile for shift, quantile in zip(shifts, quantiles, strict=True)]
    return sorted(shifts)


def _student_over_normal(strata: list[_Stratum], tail: float) -> float:
    """The ratio of the two quantiles, at Satterthwaite's degrees of freedom."""
    parts = [(s.weight**2 / s.size, s.size - 1) for s in strata if s.size > 1]
    if not parts:
        return 1.0
    freedom = round(fsum(part for part, _ in parts) ** 2 / fsum(part**2 / n for part, n in parts))
    z = NormalDist().inv_cdf(1 - tail)
    if freedom == 1:
        return tan(pi * (0.5 - tail)) / z
    if freedom == 2:
        return (1 - 2 * tail) / sqrt(2 * tail * (1 - tail)) / z
    # The Cornish-Fisher expansion.
    first, second = (z**2 + 1) / 4, (5 * z**4 + 16 * z**2 + 3) / 96
    third = (3 * z**6 + 19 * z**4 + 17 * z**2 - 15) / 384
    return 1 + first / freedom + second / freedom**2 + third / freedom**3


def _interval(strata: list[_Stratum], scale: Scale, level: float, draws: int) -> Interval:
    tail, point = (1 - level) / 2, _mean(strata)
    shifts = _resampled_shifts(strata, draws, Random(SEED))
    # On average, k / (draws + 1) of a distribution lies below the kth lowest of its draws.
    rank, widening = max(0, int(tail * (draws + 1)) - 1), _student_over_normal(strata, tail)
    # The largest share of cases that a sample of this effective size could well have missed.
    missed = 1 - tail ** fsum(s.weight**2 / s.size for s in strata)
    below = max(-shifts[rank] * widening, missed * scale.step)
    above = max(shifts[-1 - rank] * widening, missed * scale.step)
    return Interval(point, max(scale.lowest, point - below), min(scale.highest, point + above))


def weighted_mean(sample: Sample) -> float:
    """The mean within each task, and then the mean of the tasks."""
    return _mean(_strata(sample))


def mean_interval(
    sample: Sample, scale: Scale = AGREEMENT, *, level: float = LEVEL, draws: int = DRAWS
) -> Interval:
    """The task-weighted mean and its interval. The same cases in any order give the same one."""
    strata = _strata(sample)
    if not scale.step:
        # With no known range, the values give one: their spread, or else their size.
        values = [value for stratum in strata for value in stratum.counts]
        scale = replace(scale, step=(max(values) - min(values) or abs(values[0]) or 1) / 3)
    return _interval(strata, scale, level, draws)


def paired_difference(
    differences: Sample,
    scale: Scale = AGREEMENT,
    *,
    higher_is_better: bool = True,
    level: float = LEVEL,
    draws: int = DRAWS,
) -> Difference:
    """Judge each case's after minus before. `scale` is that of the values, not of their change."""
    strata, span = _strata(differences), scale.highest - scale.lowest
    # A missed case may have moved as far the other way. So, as in a sign test, fewer than six cases
    # never give a verdict at 95%.
    step = max(scale.step, 2 * abs(_mean(strata)))
    found = _interval(strata, Scale(-span, span, step), level, draws)
    verdict = Verdict.INCONCLUSIVE
    if found.low > 0 or found.high < 0:
        verdict = Verdict.BETTER if (found.point > 0) == higher_is_better else Verdict.WORSE
    return Difference(found.point, found.low, found.high, verdict)


def measure_interval(cases: Iterable[CaseReport], name: str, *, level: float = LEVEL) -> Interval:
    """The interval of one of MEASURES, over at least one case."""
    sample = map(attrgetter("task", MEASURES[name]), cases)
    return mean_interval(sample, GAP if name == "gap" else AGREEMENT, level=level)


def wilson(hits: int, total: int, *, level: float = LEVEL) -> Interval:
    """The Wilson score interval of a rate."""
    if total < 1:
        raise ValueError("an interval needs at least one case")
    z = NormalDist().inv_cdf((1 + level) / 2)
    centre = (hits + z**2 / 2) / (total + z**2)
    half = z * sqrt(hits * (total - hits) / total + z**2 / 4) / (total + z**2)
    return Interval(
        hits / total, centre - half if hits else 0.0, centre + half if hits < total else 1.0
    )


def pairwise_agreement(values: Sequence[Hashable]) -> float:
    """The share of pairs of replays that agree. Unlike the modal share, it is unbiased at any N."""
    pairs = len(values) * (len(values) - 1)
    return sum(count * (count - 1) for count in Counter(values).values()) / pairs
