"""How many usual decisions would change between two runs if they were of one agent.

If they were, a case's replays could have fallen into the two runs in any way, so its chance is the
share of those splits that change the usual decision. But that share is also high for a case that
has truly changed. So a case whose own split is among the most uneven counts as 0, and the others
count for more, by just so much that the sum stays unbiased for one agent.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from math import comb, fsum
from random import Random

from dfah_coordinator.measures.compared_run import ComparedRun

# With two replays, the most uneven split is a third of all.
_UNEVEN_SHARE = 0.4
_MOST_SPLITS = 1000
_MOST_DRAWS = 50_000


def _splits(pooled: Sequence[int], size: int) -> Iterator[Counter[int]]:
    """What A might have drawn: every way, or a seeded sample of the ways."""
    if comb(len(pooled), size) <= _MOST_SPLITS:
        return map(Counter, combinations(pooled, size))
    random, count = Random(0), min(_MOST_SPLITS, max(50, _MOST_DRAWS // size))  # noqa: S311
    return (Counter(random.sample(pooled, size)) for _ in range(count))


def _judged(in_a: Sequence[int], totals: Sequence[int]) -> tuple[int, bool]:
    """How uneven a split is, and whether it changes the usual decision."""
    in_b = [total - count for count, total in zip(in_a, totals, strict=True)]
    size_a, size_b, top_a, top_b = sum(in_a), sum(in_b), max(in_a), max(in_b)
    pairs = list(zip(in_a, in_b, strict=True))
    return sum(abs(x * size_b - y * size_a) for x, y in pairs), (top_a, top_b) not in pairs


@lru_cache(maxsize=4096)
def _weight(totals: tuple[int, ...], size: int) -> tuple[int, float]:
    """The greatest unevenness that counts, and what it counts for."""
    pooled = [decision for decision, total in enumerate(totals) for _ in range(total)]
    drawn = ([each[n] for n in range(len(totals))] for each in _splits(pooled, size))
    splits = sorted(_judged(each, totals) for each in drawn)
    limit = splits[int((1 - _UNEVEN_SHARE) * len(splits))][0]
    counted = sum(unevenness <= limit for unevenness, _ in splits)
    return limit, sum(is_changed for _, is_changed in splits) / counted


def chance_of_change(a: Mapping[str, int], b: Mapping[str, int]) -> float:
    """From the counts of each decision in the two runs."""
    pooled = (Counter(a) + Counter(b)).most_common()
    if len(pooled) < 2 or not a or not b:
        return 0.0
    totals = tuple(total for _, total in pooled)
    limit, weight = _weight(totals, sum(a.values()))
    unevenness, _ = _judged([a.get(decision, 0) for decision, _ in pooled], totals)
    return weight if unevenness <= limit else 0.0


def changes_by_chance(a: ComparedRun, b: ComparedRun, same: Mapping[str, str]) -> float:
    """Over the paired cases. `same` gives the id in B of each case of A."""
    pairs = Counter(
        (a.decisions[ours], b.decisions[theirs])
        for ours, theirs in same.items()
        if ours in a.decisions and theirs in b.decisions
    )
    return fsum(count * chance_of_change(dict(x), dict(y)) for (x, y), count in pairs.items())
