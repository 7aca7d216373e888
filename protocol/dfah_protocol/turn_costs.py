"""Adds up what the turns of a conversation spent."""

from collections.abc import Callable, Sequence
from math import fsum
from typing import Any

from dfah_protocol.price import (
    CACHE_WRITES,
    FIRST_TOKEN_MS,
    LARGEST_INPUT,
    LONG_CACHE_WRITES,
    MODEL_CALLS,
    OTHER_MODELS,
    UNCOUNTED_CALLS,
)
from dfah_protocol.records.episode import Usage
from dfah_protocol.trace_notes import TraceNotes

_COUNTS = (MODEL_CALLS, OTHER_MODELS, CACHE_WRITES, LONG_CACHE_WRITES, UNCOUNTED_CALLS)
# The keys of `provider_usage` that have a meaning here, and how the counts among them combine.
_COMBINED: dict[str, Callable[[list[int]], int]] = {
    **dict.fromkeys((*_COUNTS, *TraceNotes.__struct_fields__), sum),
    **dict.fromkeys((LARGEST_INPUT, "tools_offered"), max),
    FIRST_TOKEN_MS: lambda each: each[0],
}


def joined_spending(turns: Sequence[tuple[float | None, Usage]]) -> tuple[float | None, Usage]:
    """Each turn has its cost, or None, and its usage. One unknown part leaves the whole unknown."""
    if len(turns) == 1:
        return turns[0]
    costs = [cost for cost, _ in turns if cost is not None]
    usages = [usage for _, usage in turns]
    total = fsum(costs) if len(costs) == len(turns) else None
    details = _details(usages)
    counted = [usage for usage in usages if usage.total_tokens]
    # A turn that was free, and says so, asked no model.
    uncounted = sum(cost != 0 and not usage.total_tokens for cost, usage in turns)
    if counted and uncounted:
        details.setdefault(UNCOUNTED_CALLS, uncounted)
        return total, Usage(provider_usage=details)
    return total, Usage(
        input_tokens=sum(usage.input_tokens for usage in counted),
        output_tokens=sum(usage.output_tokens for usage in counted),
        cached_input_tokens=sum(usage.cached_input_tokens for usage in counted),
        reasoning_tokens=sum(usage.reasoning_tokens for usage in counted),
        provider_usage=details,
    )


def _details(usages: list[Usage]) -> dict[str, Any]:
    each_turn = [usage.provider_usage for usage in usages]
    details: dict[str, Any] = {}
    for name, combine in _COMBINED.items():
        values = [each[name] for each in each_turn if name in each]
        if values and all(type(value) is int for value in values):
            details[name] = combine(values)
        elif values:
            details[name] = values[0]
    # A provider's own counts mean what the provider says, so they stay with their turns.
    own = [{k: value for k, value in each.items() if k not in _COMBINED} for each in each_turn]
    return details | {"turns": own} if any(own) else details
