"""What the episodes of a run cost, in money, tokens and time."""

from array import array
from dataclasses import dataclass
from math import ceil, fsum
from statistics import median

from dfah_coordinator.measures.groups import Group


@dataclass(frozen=True)
class Spread:
    """Over the attempts that reported a figure. The 95th percentile is by nearest rank."""

    reported: int
    total: float
    median: float
    p95: float


def spread_of(values: "array[float]") -> Spread | None:
    if not values:
        return None
    ordered = sorted(values)
    p95 = ordered[ceil(len(ordered) * 95 / 100) - 1]
    return Spread(len(ordered), fsum(ordered), median(ordered), p95)


class UsageTally:
    """An observer. It counts every paid attempt, whether or not its group is eligible."""

    def __init__(self) -> None:
        self.attempts = 0
        self._costs, self._latencies = array("d"), array("d")
        self._inputs, self._outputs = array("d"), array("d")

    def __call__(self, group: Group) -> None:
        for outcome in group.replays + group.superseded:
            if outcome is None:
                continue
            self.attempts += 1
            if outcome.cost_known:
                self._costs.append(outcome.agent_cost_usd)
            if outcome.is_timed:
                self._latencies.append(outcome.latency_us / 1000)
            # An agent that says nothing of its usage has the default, which is all zeros.
            if (tokens := outcome.tokens) and (tokens[0] or tokens[1]):
                self._inputs.append(tokens[0])
                self._outputs.append(tokens[1])

    def spreads(self) -> dict[str, Spread | None]:
        return {
            # Zero is the default cost too, so a run with no other is taken to report none.
            "cost_usd": spread_of(self._costs) if any(self._costs) else None,
            "input_tokens": spread_of(self._inputs),
            "output_tokens": spread_of(self._outputs),
            "latency_ms": spread_of(self._latencies),
        }
