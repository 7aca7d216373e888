"""What a design can show, before anything is paid for.

That depends on the agent, so it is worked out for an assumed one: one case in ten is a coin toss,
and the rest never vary. A loss is more of the steady cases turning into coin tosses.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import exp, fsum, lgamma, log, sqrt
from statistics import NormalDist

from dfah_coordinator.measures.intervals import (
    LEVEL,
    mean_interval,
    scale_of_measure,
    small_tasks_merged,
    student_quantile,
)

UNSTEADY_SHARE = 0.1
POWER = 0.8
# A comparison shares its risk among the measures that moved, which are usually two.
_TAIL = (1 - LEVEL) / 4
# Its multiples spread evenly between 0 and 1, so that every task gets its share of coin tosses.
_GOLDEN_RATIO = (1 + sqrt(5)) / 2
_STEPS = 20_000


@dataclass(frozen=True)
class Precision:
    """Of DAR or of a TAR."""

    interval_width: float
    # The smallest loss that a comparison finds with POWER. None if it would miss even the largest.
    detectable_loss: float | None


def _coin_tosses(replays: int) -> dict[float, float]:
    """The chance of each agreement, for a case that is a coin toss."""
    chances: dict[float, float] = {}
    for heads in range(replays + 1):
        ways = lgamma(replays + 1) - lgamma(heads + 1) - lgamma(replays - heads + 1)
        agreement = max(heads, replays - heads) / replays
        chances[agreement] = chances.get(agreement, 0) + exp(ways - replays * log(2))
    return chances


def _interval_width(tasks: Sequence[str], replays: int) -> float:
    tosses = _coin_tosses(replays)
    values, ends = [*tosses, 1.0], [UNSTEADY_SHARE * each for each in accumulate(tosses.values())]
    sample = (
        (task, values[bisect(ends, position * _GOLDEN_RATIO % 1)])
        for position, task in enumerate(sorted(tasks), 1)
    )
    found = mean_interval(sample, scale_of_measure("dar", replays))
    return found.high - found.low


def _detectable_loss(tasks: Sequence[str], replays: int) -> float | None:
    sizes = small_tasks_merged(Counter((task, 0.0) for task in tasks)).values()
    cases = len(sizes) ** 2 / fsum(1 / size for size in sizes)
    tosses = _coin_tosses(replays).items()
    drop = fsum(chance * (1 - value) for value, chance in tosses)
    square = fsum(chance * (1 - value) ** 2 for value, chance in tosses)
    noise = UNSTEADY_SHARE * 2 * (square - drop**2)
    critical, beyond = student_quantile(_TAIL, cases - 1), NormalDist().inv_cdf(POWER)
    for step in range(1, round((1 - UNSTEADY_SHARE) * _STEPS) + 1):
        turned = step / _STEPS
        error = sqrt((noise + turned * square - (turned * drop) ** 2) / cases)
        # As in a sign test, fewer cases than this give no verdict, however far they move.
        is_enough = turned * cases >= log(_TAIL, 0.5)
        if is_enough and turned * drop >= (critical + beyond) * error:
            return turned * drop
    return None


def precision_of(tasks: Sequence[str], replays: int) -> Precision:
    """`tasks` has the task of each case."""
    return Precision(_interval_width(tasks, replays), _detectable_loss(tasks, replays))
