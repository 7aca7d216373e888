"""How far a measure might move on other cases of the same kind. The case is the unit.

The interval of a mean is a percentile bootstrap that resamples cases within each task, and that of
a paired difference is Student's. Both are too sure of a small or skewed sample, so they also allow
for cases that the sample happened to miss. Without that, equal cases would give zero width.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from math import fsum, hypot, inf, isfinite, pi, sqrt, tan
from operator import attrgetter
from random import Random
from statistics import NormalDist

from dfah_coordinator.measures.task_sizes import too_small
from dfah_protocol.records.report import CaseReport

LEVEL = 0.95
DRAWS = 2000
SEED = 42
# Beyond this many cases, the bootstrap's distribution is drawn from its normal limit.
_MOST_RESAMPLED_CASES = 500
# How often a sample may miss the cases that its interval does not allow for, in units of one minus
# the level. Where the cases differ, their own spread protects too, so the risk taken is greater.
_RISK_IF_EQUAL, _RISK_IF_SPREAD = 0.9, 1.55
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
    """The range of a per-case value. An end that is not known is infinite."""

    lowest: float
    highest: float
    # How far apart two runs of one case may lie for reasons that neighbouring cases share.
    drift: float = 0.0


SHARE = AGREEMENT = Scale(0.0, 1.0)
UNBOUNDED = Scale(-inf, inf)


def scale_of_measure(name: str, replays: int) -> Scale:
    """Of one of MEASURES. At worst, every replay of a case gives another value."""
    least = 1 / replays
    return Scale(least - 1, 1 - least) if name == "gap" else Scale(least, 1.0)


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

    @classmethod
    def judged(cls, found: Interval, higher_is_better: bool) -> "Difference":
        verdict = Verdict.INCONCLUSIVE
        if found.low > 0 or found.high < 0:
            verdict = Verdict.BETTER if (found.point > 0) == higher_is_better else Verdict.WORSE
        return Difference(found.point, found.low, found.high, verdict)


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


def student_quantile(tail: float, freedom: float) -> float:
    """The value that Student's t exceeds with this probability."""
    if round(freedom) <= 1:
        return tan(pi * (0.5 - tail))
    if round(freedom) == 2:
        return (1 - 2 * tail) / sqrt(2 * tail * (1 - tail))
    # The Cornish-Fisher expansion.
    z = NormalDist().inv_cdf(1 - tail)
    first, second = (z**2 + 1) / 4, (5 * z**4 + 16 * z**2 + 3) / 96
    third = (3 * z**6 + 19 * z**4 + 17 * z**2 - 15) / 384
    return z * (1 + first / freedom + second / freedom**2 + third / freedom**3)


def _student_over_normal(strata: list[_Stratum], tail: float) -> float:
    """The ratio of the two quantiles, at Satterthwaite's degrees of freedom."""
    parts = [(s.weight**2 / s.size, s.size - 1) for s in strata if s.size > 1]
    if not parts:
        return 1.0
    freedom = fsum(part for part, _ in parts) ** 2 / fsum(part**2 / n for part, n in parts)
    return student_quantile(tail, freedom) / NormalDist().inv_cdf(1 - tail)


def _effective_size(strata: list[_Stratum]) -> float:
    """As many cases of equal weight would give as precise a mean."""
    return 1 / fsum(s.weight**2 / s.size for s in strata)


def _missed(strata: list[_Stratum], risk: float) -> float:
    """The weight of a kind of case, in all tasks or in one, that is missed with this risk."""
    risk = min(risk, 1.0)
    in_one = (s.weight * (1 - risk ** (1 / s.size)) for s in strata)
    return float(max(1 - risk ** (1 / _effective_size(strata)), *in_one))


def _widened(
    strata: list[_Stratum], scale: Scale, level: float, below: float, above: float
) -> Interval:
    """The mean with these margins, each widened for the cases that the sample may lack."""
    point, risk = _mean(strata), 1 - level
    values = [value for stratum in strata for value in stratum.counts]
    least, most = min(values), max(values)
    rare, if_equal, if_spread = (
        _missed(strata, times * risk) for times in (0.5, _RISK_IF_EQUAL, _RISK_IF_SPREAD)
    )

    def margin(spread: float, to_extreme: float, to_end: float, from_best: float) -> float:
        # Rare cases like the most extreme one may be more common than the sample shows.
        skewed = hypot(spread, rare * to_extreme)
        if not isfinite(to_end):
            # With no known end, the values stand in for one: their spread, or else their size.
            return max(skewed, rare * (most - least or abs(point) or 1) / 3)
        # Cases at the very end of the scale may have been missed altogether. The larger allowance
        # fades slowly enough that a flaw never raises the bound.
        return max(skewed, if_spread * to_end, if_equal * to_end - from_best / 2)

    low = point - margin(below, point - least, point - scale.lowest, most - point)
    high = point + margin(above, most - point, scale.highest - point, point - least)
    return Interval(point, min(point, max(scale.lowest, low)), max(point, min(scale.highest, high)))


def weighted_mean(sample: Sample) -> float:
    """The mean within each task, and then the mean of the tasks."""
    return _mean(_strata(sample))


def mean_interval(
    sample: Sample, scale: Scale = SHARE, *, level: float = LEVEL, draws: int = DRAWS
) -> Interval:
    """The task-weighted mean and its interval. The same cases in any order give the same one."""
    strata, tail = _strata(sample), (1 - level) / 2
    shifts = _resampled_shifts(strata, draws, Random(SEED))
    # On average, k / (draws + 1) of a distribution lies below the kth lowest of its draws.
    rank, widening = max(0, int(tail * (draws + 1)) - 1), _student_over_normal(strata, tail)
    return _widened(strata, scale, level, -shifts[rank] * widening, shifts[-1 - rank] * widening)


def small_tasks_merged(sample: Sample) -> Counter[tuple[str, float]]:
    """The sample with the cases of tasks that are too small counted in the largest task."""
    counts, sizes = Counter(sample), Counter[str]()
    for (task, _), count in counts.items():
        sizes[task] += count
    small, largest = set(too_small(sizes)), max(sorted(sizes), key=sizes.__getitem__, default="")
    merged: Counter[tuple[str, float]] = Counter()
    for (task, value), count in counts.items():
        merged[largest if task in small else task, value] += count
    return merged


def _student_margin(strata: list[_Stratum], tail: float) -> float:
    """With equal weights, this is the margin of the paired t-test."""
    point, size = _mean(strata), _effective_size(strata)
    if size < 1.5:
        return 0.0
    weighted = [((s.weight / s.size) ** 2 * n, v) for s in strata for v, n in s.counts.items()]
    about_mean = fsum(weight * (value - point) ** 2 for weight, value in weighted)
    # Between equal agents each sign is a coin's toss, whatever the weights, which gives this one.
    about_zero = fsum(weight * value**2 for weight, value in weighted) - point**2 / size
    return student_quantile(tail, size - 1) * sqrt(max(about_mean, about_zero) * size / (size - 1))


def paired_difference(
    differences: Sample,
    scale: Scale = SHARE,
    *,
    higher_is_better: bool = True,
    level: float = LEVEL,
) -> Difference:
    """Judge each case's after minus before. `scale` is that of the values, not of their change."""
    strata, tail = _strata(small_tasks_merged(differences)), (1 - level) / 2
    point, span = _mean(strata), scale.highest - scale.lowest
    # A missed case may have moved as far the other way. So, as in a sign test, fewer than six cases
    # never give a verdict at 95%.
    reversal = _missed(strata, tail) * max(scale.drift, 2 * abs(point))
    margin = max(_student_margin(strata, tail), reversal)
    if isfinite(span) or any(value for stratum in strata for value in stratum.counts):
        found = _widened(strata, Scale(-span, span), level, margin, margin)
    else:
        # Nothing moved and there is no range, so nothing gives a unit to widen by.
        found = Interval(point, -margin or 0.0, margin)
    # Between equal agents, missed cases are as likely to lie on either side. So they are no reason
    # to doubt a difference that the test finds, and the end that faces zero is the test's own.
    if point > margin:
        found = Interval(point, point - margin, found.high)
    elif point < -margin:
        found = Interval(point, found.low, point + margin)
    return Difference.judged(found, higher_is_better)


def distinct_tests(samples: Iterable[Sample]) -> int:
    """A measure that never moved, or that moved exactly as another did, adds no risk."""
    counted = map(Counter, samples)
    return len({frozenset(each.items()) for each in counted if any(moved for _, moved in each)})


def measure_interval(
    cases: Iterable[CaseReport], name: str, *, level: float = LEVEL
) -> Interval | None:
    """The interval of one of MEASURES, over the cases that have it. None if none does."""
    value = attrgetter(MEASURES[name])
    if not (cases := [case for case in cases if value(case) is not None]):
        return None
    scale = scale_of_measure(name, max(case.replay_count for case in cases))
    return mean_interval(map(attrgetter("task", MEASURES[name]), cases), scale, level=level)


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
