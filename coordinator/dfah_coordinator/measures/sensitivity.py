"""How much a measure depends on the cases, the replays and the labels that happened to occur.

These draw their random numbers as dfah-bench does, so a seed gives the same result in both.
Reports use `intervals` instead, which weights tasks and allows for small samples.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from math import ceil, fsum, isfinite, log
from random import Random

from dfah_coordinator.measures.agreement import ToolPath, modal_share, path_key, tar
from dfah_protocol.records.suite import normal_label

# The decisions and the paths of one case, replay by replay.
ReplayGroup = tuple[Sequence[str], Sequence[ToolPath]]
# A permuted mean that equals the observed one may differ from it by rounding.
_ROUNDING = 1e-15


@dataclass(frozen=True)
class IntervalResult:
    point: float
    low: float
    high: float
    draws: int
    level: float
    seed: int


@dataclass(frozen=True)
class PermutationResult:
    statistic: float
    p_value: float
    permutations: int
    seed: int


@dataclass(frozen=True)
class SubsampleResult:
    dar_median: float
    dar_low: float
    dar_high: float
    tar_median: float
    tar_low: float
    tar_high: float
    gap_median: float
    gap_low: float
    gap_high: float
    draws: int
    k: int
    seed: int


@dataclass(frozen=True)
class LOOResult:
    full: float
    minimum: float
    maximum: float
    values: tuple[float, ...]


@dataclass(frozen=True)
class BoundPoint:
    fraction: float
    episodes_flipped: int
    dar: float
    tar: float
    gap: float


@dataclass(frozen=True)
class BoundResult:
    baseline_dar: float
    baseline_tar: float
    baseline_gap: float
    points: tuple[BoundPoint, ...]
    first_sign_change_fraction: float | None


def _at_least(least: int, **counts: int) -> None:
    for name, count in counts.items():
        if count < least:
            raise ValueError(f"{name}: at least {least} needed, got {count}")


def _numbers(values: Iterable[float], least: int = 1) -> list[float]:
    numbers = [float(value) for value in values]
    _at_least(least, values=len(numbers))
    if not all(map(isfinite, numbers)):
        raise ValueError("values must be finite; leave out a case that has no measure")
    return numbers


def _mean(values: Iterable[float]) -> float:
    # Not fsum: these results are compared with thresholds, and must round as dfah-bench's do.
    listed = list(values)
    return sum(listed) / len(listed)


def _quantiles(values: Iterable[float], *shares: float) -> Iterator[float]:
    ordered = sorted(values)
    for share in shares:
        below, weight = divmod(share * (len(ordered) - 1), 1)
        lower = ordered[int(below)]
        yield lower * (1 - weight) + ordered[int(below) + 1] * weight if weight else lower


def case_resampling_interval(
    values: Iterable[float], *, n: int = 5000, seed: int = 42, level: float = 0.95
) -> IntervalResult:
    """The percentile bootstrap of the mean of one value for each case."""
    numbers, random = _numbers(values), Random(seed)
    _at_least(1, n=n)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, got {level}")
    means = (_mean([random.choice(numbers) for _ in numbers]) for _ in range(n))
    tail = (1 - level) / 2
    low, high = _quantiles(means, tail, 1 - tail)
    return IntervalResult(_mean(numbers), low, high, n, level, seed)


def sign_flip_permutation(
    gaps: Iterable[float], *, n: int = 10_000, seed: int = 42
) -> PermutationResult:
    """A two-sided test of whether the mean of the cases' gaps is zero."""
    numbers, random = _numbers(gaps), Random(seed)
    _at_least(1, n=n)
    observed = _mean(numbers)
    hits = sum(
        abs(_mean([gap if random.getrandbits(1) else -gap for gap in numbers]))
        >= abs(observed) - _ROUNDING
        for _ in range(n)
    )
    return PermutationResult(observed, (hits + 1) / (n + 1), n, seed)


def subsample_replays(
    groups: Iterable[ReplayGroup], *, k: int = 3, draws: int = 500, seed: int = 42
) -> SubsampleResult:
    """What the measures would have been with only k replays of each case: median and 95% range."""
    keyed = [
        (list(map(normal_label, decisions)), list(map(path_key, paths)))
        for decisions, paths in groups
    ]
    _at_least(1, groups=len(keyed), k=k, draws=draws)
    if any(len(labels) != len(paths) or len(paths) < k for labels, paths in keyed):
        raise ValueError(f"each group needs as many decisions as paths, and at least {k}")
    random, dars, tars = Random(seed), [], []
    for _ in range(draws):
        shares = []
        for labels, paths in keyed:
            kept = random.sample(range(len(labels)), k)
            shares.append([modal_share([each[i] for i in kept]) for each in (labels, paths)])
        dars.append(_mean(decided for decided, _ in shares))
        tars.append(_mean(walked for _, walked in shares))
    gaps = [decided - walked for decided, walked in zip(dars, tars, strict=True)]
    ranges = {
        f"{name}_{part}": value
        for name, drawn in (("dar", dars), ("tar", tars), ("gap", gaps))
        for part, value in zip(
            ("median", "low", "high"), _quantiles(drawn, 0.5, 0.025, 0.975), strict=True
        )
    }
    return SubsampleResult(**ranges, draws=draws, k=k, seed=seed)


def leave_one_case_out(values: Iterable[float]) -> LOOResult:
    """The mean, and the mean without each case in turn."""
    numbers = _numbers(values, least=2)
    total, others = fsum(numbers), len(numbers) - 1
    without = tuple((total - number) / others for number in numbers)
    return LOOResult(total / len(numbers), min(without), max(without), without)


def decision_concentration(decisions: Iterable[str], *, k_labels: int = 3) -> float:
    """1 if every decision is the same, and 0 if they spread evenly over `k_labels` labels."""
    counts = Counter(map(normal_label, decisions))
    _at_least(1, decisions=counts.total())
    _at_least(max(2, len(counts)), k_labels=k_labels)
    shares = [count / counts.total() for count in counts.values()]
    return 1 + fsum(share * log(share) for share in shares) / log(k_labels)


def _lowest_relabelling(
    decisions: list[str], changed: set[int], labels: list[str]
) -> tuple[float, int, str] | None:
    """The lowest DAR that relabelling one more modal replay gives, with that replay and label."""
    counts = Counter(decisions)
    top = max(counts.values())
    moves = (
        (modal_share([*decisions[:replay], label, *decisions[replay + 1 :]]), replay, label)
        for replay, decision in enumerate(decisions)
        if replay not in changed and counts[decision] == top
        for label in labels
        if label != decision
    )
    return min(moves, default=None)


def _relabellings(groups: list[list[str]]) -> Iterator[tuple[int, float]]:
    """Relabel greedily, in place. Yields the group that changed, and its new DAR."""
    labels = sorted({decision for decisions in groups for decision in decisions})
    if len(labels) == 1:
        labels.append(f"not {labels[0]}")
    changed: list[set[int]] = [set() for _ in groups]
    moves: list[tuple[float, int, int, str]] = []

    def offer(group: int) -> None:
        if move := _lowest_relabelling(groups[group], changed[group], labels):
            heapq.heappush(moves, (move[0], group, *move[1:]))

    for group in range(len(groups)):
        offer(group)
    while moves:
        dar, group, replay, label = heapq.heappop(moves)
        groups[group][replay] = label
        changed[group].add(replay)
        offer(group)
        yield group, dar


def adversarial_fallback_bound(
    groups: Iterable[ReplayGroup], k_grid: Iterable[float]
) -> BoundResult:
    """DAR and the gap if each given share of the episodes had been given a wrong label.

    The relabelling is greedy, so this is a stress test and not the worst case.
    """
    listed, fractions = list(groups), list(k_grid)
    _at_least(1, groups=len(listed), k_grid=len(fractions))
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError("each fraction in k_grid must lie between 0 and 1")
    if any(len(decisions) != len(paths) for decisions, paths in listed):
        raise ValueError("each group needs as many decisions as paths")
    mean_tar = _mean(tar(paths) for _, paths in listed)
    labelled = [list(map(normal_label, decisions)) for decisions, _ in listed]
    episodes, dars = sum(map(len, labelled)), list(map(modal_share, labelled))
    baseline, moves, flipped, at = _mean(dars), _relabellings(labelled), 0, {}
    for fraction in sorted(fractions):
        for group, dar in islice(moves, ceil(fraction * episodes) - flipped):
            dars[group] = dar
            flipped += 1
        at[fraction] = BoundPoint(fraction, flipped, _mean(dars), mean_tar, _mean(dars) - mean_tar)
    points, gap = tuple(at[fraction] for fraction in fractions), baseline - mean_tar
    crossing = next((point.fraction for point in points if gap and point.gap * gap <= 0), None)
    return BoundResult(baseline, mean_tar, gap, points, crossing)
