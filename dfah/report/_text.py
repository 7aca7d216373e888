"""A report as lines of text."""

from collections.abc import Iterable, Mapping
from os.path import commonprefix

from dfah_coordinator.measures.reading import Reading
from dfah_protocol.canonical import content_hash
from dfah_protocol.money import cost_micros, format_usd
from dfah_protocol.records.report import ReportRecord
from dfah_storage.entries import Stop


def format_metric(value: float | None, *, digits: int = 3) -> str:
    """A measure, or a dash where there is none. Missing is never shown as zero."""
    if value is None:
        return "—"
    return f"{round(value, digits) or 0.0:.{digits}f}"


def format_change(value: float | None, *, digits: int = 3) -> str:
    text = format_metric(value, digits=digits)
    return f"+{text}" if value and round(value, digits) > 0 else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(text: str, most: int = 120) -> str:
    """Users' text, with its middle cut if it is long. Ids tend to differ at either end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def contrasted(text: str, others: Iterable[str], most: int) -> str:
    """Users' text, cut if it is long so that it shows where it first differs from the others."""
    if len(text) <= most:
        return text
    texts = list({text, *others})
    shared = len(commonprefix(texts)) if len(texts) > 1 else 0
    start = max(0, min(shared - most // 4, len(text) - most))
    stop = start + most
    return f"{'…' * (start > 0)}{text[start:stop]}{'…' * (stop < len(text))}"


def format_ineligibility_reasons(report: ReportRecord) -> str:
    return ", ".join(f"{each.reason}={each.groups}" for each in report.ineligibility_reasons)


def metrics_line(report: ReportRecord) -> str:
    return (
        f"DAR={format_metric(report.dar)} "
        f"TARseq={format_metric(report.tar.seq if report.tar else None)} "
        f"gap={format_metric(report.gap)} "
        f"flags/100={format_metric(report.flags_per_100_cases, digits=1)}"
    )


def coverage_line(report: ReportRecord) -> str | None:
    if not report.ineligible_groups:
        return None
    return (
        f"eligible_groups={report.observed_groups}/{report.cases_selected} "
        f"eligible_episodes={report.episodes_eligible}/{report.episodes_planned} "
        f"reasons={format_ineligibility_reasons(report)}"
    )


def warnings_of(reading: Reading) -> list[str]:
    """What a reader of the measures must also know."""
    report, controls, tally = reading.report, reading.controls, reading.tally
    warnings = []
    if reading.stop is None:
        warnings.append(
            f"the run is unfinished: {report.episodes_completed} of {report.episodes_planned} "
            "episodes are stored, and these measures will change"
        )
    elif reading.stop is Stop.BUDGET:
        warnings.append(
            f"the budget of {format_usd(controls.budget_micros or 0)} stopped the run after "
            f"{format_usd(cost_micros(report.total_cost_usd))}; a higher --budget-usd continues it"
        )
    elif reading.stop in (Stop.HALTED, Stop.CANCELLED) and report.partial_reason:
        warnings.append(report.partial_reason)
    highest = cost_micros(tally.highest_cost_usd)
    if controls.budget_micros is not None and highest > controls.reservation_micros:
        remedy = (
            "; raise --max-episode-cost-usd to continue" if reading.stop is Stop.OVERRUN else ""
        )
        warnings.append(
            f"an episode cost {format_usd(highest)}, more than its reservation of "
            f"{format_usd(controls.reservation_micros)}{remedy}"
        )
    if tally.lost_attempts:
        causes = ", ".join(f"{kind}={count}" for kind, count in sorted(tally.lost_attempts.items()))
        warnings.append(f"{tally.lost_attempts.total()} attempts were lost ({causes})")
    if reading.late_results:
        warnings.append(f"{reading.late_results} results came after the seal; resume to count them")
    declares_tools = report.manifest.tool_schema_hash != content_hash([])
    if declares_tools and report.metrics_available and not tally.has_tool_calls:
        warnings.append(
            "the suite declares tools, but no tool call was captured, so TAR compares empty paths; "
            "call tools through context.tools, or use dfah.traced_agent"
        )
    if report.manifest.is_observed:
        warnings += _trace_warnings(tally.failures)
    return warnings


def _trace_warnings(failures: Mapping[str, int]) -> list[str]:
    from dfah_protocol.traces.runs import Gap

    remedies = {f"trace_{gap}": gap.remedy for gap in Gap}
    remedies["trace_other_model"] = "The spans show another model than traced_agent was given."
    return [
        f"{counted(count, 'episode')} failed with {kind}. {remedies[kind]}"
        for kind, count in sorted(failures.items())
        if kind in remedies
    ]
