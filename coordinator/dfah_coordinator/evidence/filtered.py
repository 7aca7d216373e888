"""A run's figures over the calls of some tools. They are never sealed or stored as its report."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches

from dfah_coordinator.evidence.locations import Location, read_report
from dfah_coordinator.evidence.reading import Observer, Reading, tally_of
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.tool_filter import filtered_group
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records.report import mark_verified
from dfah_protocol.states import ChannelState
from dfah_protocol.tool_patterns import is_chosen

_MOST_NAMED = 12


async def filtered(
    reading: Reading, patterns: tuple[str, ...], observers: Sequence[Observer] = ()
) -> Reading:
    """The reading, with its report, tally and groups as if no other tool had been called."""
    whole = reading.whole

    async def observe(watching: Sequence[Observer]) -> None:
        def show(group: Group) -> None:
            group = filtered_group(group, patterns)
            for each in watching:
                each(group)

        await whole.observe([show])

    tally = await tally_of(whole.plan, observe, observers)
    report = whole.report.model_copy(update=tally.report_fields())
    if whole.report.artifacts_verified:
        mark_verified(report)
    return replace(
        whole, report=report, tally=tally, observe=observe, only_tools=patterns, unfiltered=whole
    )


async def read_filtered(
    run: Location,
    patterns: tuple[str, ...],
    observers: Sequence[Observer] = (),
    *,
    report_id: str | None = None,
) -> Reading:
    """As `read_report`, which it is when there is no pattern."""
    if not patterns:
        return await read_report(run, observers, report_id=report_id)
    return await filtered(await read_report(run, report_id=report_id), patterns, observers)


def _called(reading: Reading) -> Collection[str]:
    return reading.whole.tally.tool_calls.names


def keeps_no_call(reading: Reading) -> bool:
    """Whether the filter left nothing but empty paths to measure, which would all agree."""
    measured = (case.eligibility.trajectory for case in reading.report.case_reports)
    return bool(reading.only_tools) and ChannelState.OBSERVED_NONEMPTY not in measured


def require_calls(*readings: Reading) -> None:
    """Refuse a filter that keeps no call in any of these runs."""
    if all(map(keeps_no_call, readings)):
        names = sorted(set().union(*map(_called, readings)))
        called = ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)
        raise ConfigurationError(
            f"{','.join(readings[0].only_tools)} matches no call of an eligible case, so there is "
            f"no path to measure; the tools that were called are: {called or 'none'}"
        )


def unmatched_patterns(reading: Reading, patterns: tuple[str, ...]) -> Iterator[str]:
    """A warning for each pattern that matches no tool that the run called."""
    names = _called(reading)
    for pattern in patterns:
        if not any(is_chosen(name, (pattern,)) for name in names):
            close = get_close_matches(pattern, names, 1, 0.5)
            hint = f"; is {close[0]!r} meant?" if close else ""
            yield f"the pattern {pattern!r} matches no tool that the run called{hint}"
