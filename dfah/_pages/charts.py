"""What `templates/charts.html` draws. Positions are percentages, so text keeps its size."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from dfah_coordinator.measures.intervals import Interval


@dataclass(frozen=True)
class ChartRow:
    """A line of an interval chart, with an interval for each series. None is missing."""

    label: str
    intervals: Sequence[Interval | None]
    note: str = ""
    # good, bad or warn, instead of the colour of the series.
    tone: str = ""
    # Where the figure of each series leads.
    links: Sequence[str] = ()


@dataclass(frozen=True)
class Axis:
    ticks: tuple[float, ...]
    digits: int

    def at(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)

    def label(self, tick: float) -> str:
        return f"{tick:.{self.digits}f}"


def axis_over(intervals: Iterable[Interval | None], including: Iterable[float] = ()) -> Axis:
    """A few round ticks that span the intervals."""
    ends = [end for each in intervals if each for end in (each.low, each.high)]
    ends += including
    low, high = min(ends, default=0.0), max(ends, default=1.0)
    if high - low < 1e-9:
        low = high - 0.1
    power = 10.0 ** floor(log10((high - low) / 5))
    step = next(power * n for n in (1, 2, 5, 10) if power * n * 5 >= high - low)
    first, last = floor(round(low / step, 6)), ceil(round(high / step, 6))
    ticks = tuple(n * step for n in range(first, last + 1))
    return Axis(ticks, max(0, -floor(log10(step) + 1e-9)))
