"""How well graders agree with each other, and a judge with them, by Cohen's weighted kappa."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import fsum
from random import Random
from statistics import fmean

from dfah_coordinator.measures.intervals import LEVEL, SEED
from dfah_protocol.canonical import content_hash

# A case's id and a replay's index.
Item = tuple[str, int]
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


def weighted_kappa(pairs: Iterable[_Pair], power: int) -> float | None:
    """Disagreement weighs its distance to this power: 1 is linear, and 2 quadratic."""
    counts = Counter(pairs)
    firsts: Counter[float] = Counter()
    seconds: Counter[float] = Counter()
    for (first, second), count in counts.items():
        firsts[first] += count
        seconds[second] += count
    by_chance = fsum(
        abs(first - second) ** power * m * n
        for first, m in firsts.items()
        for second, n in seconds.items()
    )
    observed = fsum(abs(first - second) ** power * n for (first, second), n in counts.items())
    return 1 - observed * counts.total() / by_chance if by_chance else None


def _interval(cases: Sequence[list[_Pair]], power: int) -> tuple[float, ...]:
    """A percentile bootstrap over cases, since the replays of one are not independent."""
    if not _FEWEST_CASES_FOR_AN_INTERVAL <= len(cases) <= _MOST_CASES_FOR_AN_INTERVAL:
        return ()
    random = Random(SEED)
    resamples = (random.choices(cases, k=len(cases)) for _ in range(_DRAWS))
    kappas = (weighted_kappa((pair for case in each for pair in case), power) for each in resamples)
    drawn = sorted(kappa for kappa in kappas if kappa is not None)
    rank = int(len(drawn) * (1 - LEVEL) / 2)
    # With no disagreement to resample, zero width would claim a certainty that is not there.
    return (drawn[rank], drawn[-1 - rank]) if drawn and drawn[rank] < drawn[-1 - rank] else ()


def kappa_between(names: tuple[str, str], first: Ratings, second: Ratings, power: int) -> Kappa:
    by_case = defaultdict(list)
    for item in sorted(first.keys() & second.keys()):
        by_case[item[0]].append((first[item], second[item]))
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


def against_graders(
    judge: str, scores: Ratings, grades: Mapping[str, Ratings], power: int
) -> list[Kappa]:
    """The judge against the mean of the graders if there are several, and then against each."""
    by_item = defaultdict(list)
    for ratings in grades.values():
        for item, grade in ratings.items():
            by_item[item].append(grade)
    means = [("mean of graders", {item: fmean(each) for item, each in by_item.items()})]
    others: list[tuple[str, Ratings]] = [*(means if len(grades) > 1 else ())]
    others += [(name, grades[name]) for name in sorted(grades)]
    return [kappa_between((judge, name), scores, ratings, power) for name, ratings in others]
