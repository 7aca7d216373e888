"""How well graders agree with each other, and a judge with them, by Cohen's weighted kappa."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from math import fsum, inf
from random import Random
from statistics import fmean
from typing import NamedTuple

from dfah_coordinator.measures.intervals import LEVEL, SEED
from dfah_protocol.canonical import content_hash


class Item(NamedTuple):
    """An episode that can be graded."""

    case_id: str
    replay: int
    # Empty outside a study.
    variant: str = ""


Ratings = Mapping[Item, float]
_Pair = tuple[float, float]
_DRAWS = 500
_FEWEST_CASES_FOR_AN_INTERVAL = 5
# Resampling takes time in proportion to the cases.
_MOST_CASES_FOR_AN_INTERVAL = 5000


@dataclass(frozen=True)
class Kappa:
    """`kappa` is None where it is undefined: no episode in common, or one score throughout."""

    between: tuple[str, str]
    episodes: int
    kappa: float | None
    low: float | None = None
    high: float | None = None


def _distances_by_chance(firsts: Counter[float], seconds: Counter[float], power: int) -> float:
    """The sum over every first grade paired with every second, without making those pairs."""
    size, least = firsts.total(), min(chain(firsts, seconds), default=0)
    if power == 2:
        # Measured from one of the grades, so that equal grades give exactly zero.
        (a, a_squared), (b, b_squared) = (
            [fsum((grade - least) ** k * n for grade, n in side.items()) for k in (1, 2)]
            for side in (firsts, seconds)
        )
        return size * (a_squared + b_squared) - 2 * a * b
    total, previous, m, n = 0.0, least, 0, 0
    for grade in sorted(firsts.keys() | seconds.keys()):
        # The pairs that span this step have one grade below it, and the other above.
        total += (grade - previous) * (m * (size - n) + n * (size - m))
        previous, m, n = grade, m + firsts[grade], n + seconds[grade]
    return total


def weighted_kappa(pairs: Iterable[_Pair], power: int) -> float | None:
    """Disagreement weighs its distance to this power: 1 is linear, and 2 quadratic."""
    counts = Counter(pairs)
    firsts: Counter[float] = Counter()
    seconds: Counter[float] = Counter()
    for (first, second), count in counts.items():
        firsts[first] += count
        seconds[second] += count
    by_chance = _distances_by_chance(firsts, seconds, power)
    observed = fsum(abs(first - second) ** power * n for (first, second), n in counts.items())
    return 1 - observed * counts.total() / by_chance if by_chance else None


def _interval(cases: Sequence[list[_Pair]], power: int) -> tuple[float, ...]:
    """A percentile bootstrap over cases, since the replays of one are not independent."""
    if not _FEWEST_CASES_FOR_AN_INTERVAL <= len(cases) <= _MOST_CASES_FOR_AN_INTERVAL:
        return ()
    random = Random(SEED)
    resamples = (random.choices(cases, k=len(cases)) for _ in range(_DRAWS))
    kappas = (weighted_kappa(chain.from_iterable(each), power) for each in resamples)
    drawn = sorted(kappa for kappa in kappas if kappa is not None)
    rank = int(len(drawn) * (1 - LEVEL) / 2)
    # With no disagreement to resample, zero width would claim a certainty that is not there.
    return (drawn[rank], drawn[-1 - rank]) if drawn and drawn[rank] < drawn[-1 - rank] else ()


def kappa_between(names: tuple[str, str], first: Ratings, second: Ratings, power: int) -> Kappa:
    by_case = defaultdict(list)
    for item in sorted(first.keys() & second.keys()):
        by_case[item.case_id].append((first[item], second[item]))
    pairs = [pair for case in by_case.values() for pair in case]
    kappa = weighted_kappa(pairs, power)
    interval = () if kappa is None else _interval(list(by_case.values()), power)
    return Kappa(names, len(pairs), kappa, *interval)


def between_graders(grades: Mapping[str, Ratings], power: int) -> list[Kappa]:
    """Each pair of graders that has an episode in common."""
    pairs = combinations(sorted(grades), 2)
    found = (kappa_between((a, b), grades[a], grades[b], power) for a, b in pairs)
    return [each for each in found if each.episodes]


def is_held_out(case_id: str, share: float) -> bool:
    """By the id alone, so that a case keeps its side as grades are added and judges change."""
    return int(content_hash(["held out", case_id])[:8], 16) < share * 16**8


def usual_range(grades: Sequence[float]) -> tuple[float, float]:
    """Where the scale is not known, a grade beyond this is probably a slip, such as 44 for 4."""
    if len(ordered := sorted(grades)) < 4:
        return -inf, inf
    trimmed = max(1, len(ordered) // 5)
    low, high = ordered[trimmed], ordered[-1 - trimmed]
    reach = max(2 * (high - low), 1.5 * abs(high), 1)
    return low - reach, high + reach


def mean_grades(grades: Mapping[str, Ratings]) -> dict[Item, float]:
    by_item = defaultdict(list)
    for ratings in grades.values():
        for item, grade in ratings.items():
            by_item[item].append(grade)
    return {item: fmean(each) for item, each in by_item.items()}


def against_graders(
    judge: str, scores: Ratings, grades: Mapping[str, Ratings], power: int
) -> list[Kappa]:
    """The judge against the mean of the graders if there are several, and then against each."""
    means = [("mean of graders", mean_grades(grades))]
    others: list[tuple[str, Ratings]] = [*(means if len(grades) > 1 else ())]
    others += [(name, grades[name]) for name in sorted(grades)]
    return [kappa_between((judge, name), scores, ratings, power) for name, ratings in others]
