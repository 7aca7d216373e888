"""What makes a run's figures doubtful."""

from collections.abc import Mapping

from dfah_coordinator.evidence.reading import Reading
from dfah_protocol.canonical import content_hash
from dfah_protocol.formats.journal import Stop
from dfah_protocol.money import cost_micros, format_usd
from dfah_protocol.wording import counted
from dfah_tracing.runs import Unavailable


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
    return warnings + _trace_warnings(tally.failures)


def _trace_warnings(failures: Mapping[str, int]) -> list[str]:

    remedies = {f"trace_{gap}": gap.remedy for gap in Unavailable}
    remedies["trace_other_model"] = "The spans show another model than traced_agent was given."
    return [
        f"{counted(count, 'episode')} failed with {kind}. {remedies[kind]}"
        for kind, count in sorted(failures.items())
        if kind in remedies
    ]
