"""The words that the page, the Markdown and the terminal share."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from dfah._pages.analysis import Analysis
from dfah._pages.text import contrasted, format_metric, is_value, isolated, shortened
from dfah_coordinator.measures.alignment import AlignedStep, Cell, Change, Lane
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import Interval
from dfah_coordinator.measures.review import Finding, decision_counts
from dfah_protocol.money import format_cost
from dfah_protocol.records.gate import missed_limits
from dfah_protocol.records.report import ReportRecord, played_cases, played_episodes
from dfah_protocol.wording import counted

# Below this, intervals are mostly the allowance for cases that the sample missed.
FEW_CASES = 20
_MOST_NAMED = 4
OBSERVED = "Requests and tool paths were observed in spans, not attested by an adapter."

MEASURE_NAMES = {
    "dar": "Decision agreement (DAR)",
    "tar_seq": "Path agreement (TARseq)",
    "tar_bag": "Same calls, any order (TARbag)",
    "tar_set": "Same set of tools (TARset)",
    "tar_strong": "Same arguments and results (TARstrong)",
    "gap": "Gap (DAR − TARseq)",
}
OTHER_NAMES = {
    "pairwise_dar": "Pairwise agreement of decisions",
    "pairwise_tar_seq": "Pairwise agreement of paths",
    "path_similarity": "Path similarity",
    "flip_rate": "Rate of decision flips",
    "flag_rate": "Rate of flagged cases",
}
USAGE_NAMES = {
    "cost_usd": "Cost",
    "input_tokens": "Input tokens",
    "output_tokens": "Output tokens",
    "latency_ms": "Latency",
}


class Said(NamedTuple):
    text: str
    tone: str


FINDINGS = {
    Finding.DECISION_FLIP: Said("Decision flipped", "bad"),
    Finding.TOOL_SET: Said("Different tools", "warn"),
    Finding.MULTIPLICITY: Said("Repeated calls", "warn"),
    Finding.ORDER_ONLY: Said("Different order", "s0"),
    Finding.ARGUMENT_OR_RESULT: Said("Arguments or results", "s0"),
    Finding.NONE: Said("No variation", "good"),
}
# What a list of cases calls each, in the order of review.
CASE_KINDS: dict[str, Said] = {
    **{finding.value: said for finding, said in FINDINGS.items() if finding is not Finding.NONE},
    "ineligible": Said("Ineligible", "plain"),
    Finding.NONE.value: FINDINGS[Finding.NONE],
}
_CHANGES = {
    Change.SKIPPED: "not called",
    Change.ADDED: "called here",
    Change.REPEATED: "repeated",
    Change.MOVED: "moved here",
    Change.REPLACED: "other tool",
    Change.ARGUMENTS: "other arguments",
    Change.RESULT: "other result",
}
_REASONS = {
    "decision_missing_or_invalid": "A replay gave no usable decision.",
    "trajectory_missing_or_malformed": "A replay's tool calls were not captured.",
    "wire_payload_mismatch": "The replays did not send the same request.",
    "terminal_status_parse_failure": "An answer had no single DECISION line with an allowed label.",
    "terminal_status_provider_error": "The agent raised an error or timed out.",
    "terminal_status_tool_error": "A tool call was rejected or failed.",
    "terminal_status_contract_error": "The agent broke its interface or its manifest.",
    "terminal_status_interrupted": "A replay was started, but its result was never stored.",
}


def what_varied(analysis: Analysis, cases: str) -> str | None:
    """Where the decision did not flip. A path is its tools' names alone, as it is for TARseq."""
    arguments = analysis.findings[Finding.ARGUMENT_OR_RESULT]
    paths = analysis.varied - analysis.findings[Finding.DECISION_FLIP] - arguments
    if not paths:
        return f"arguments or results varied in {arguments:,} of {cases}" if arguments else None
    more = f", and only arguments or results in {arguments:,} more" if arguments else ""
    return f"the path varied in {paths:,} of {cases}{more}"


def headline(analysis: Analysis) -> Said:
    """What the replays showed, in a sentence."""
    report, flips = analysis.report, analysis.findings[Finding.DECISION_FLIP]
    cases = counted(report.observed_groups, "eligible case" if report.ineligible_groups else "case")
    if not report.observed_groups:
        return Said("Nothing was measured: no case is eligible", "bad")
    if flips and report.decided_groups < report.observed_groups:
        cases = f"{counted(report.decided_groups, 'case')} with a decision"
    if flips:
        return Said(f"The decision flipped in {flips:,} of {cases}", "bad")
    if varied := what_varied(analysis, cases):
        is_all_decided = report.decided_groups == report.observed_groups
        text = f"Decisions held, but {varied}" if is_all_decided else varied.capitalize()
        return Said(text, "warn")
    if report.ineligible_groups:
        lost = f"{report.ineligible_groups:,} of {played_cases(report):,} cases"
        return Said(f"{lost} could not be measured; no variation was seen in the rest", "warn")
    if report.decided_groups < report.observed_groups:
        return Said(
            f"Paths agreed in {cases}; free-text answers are not compared",
            "warn" if analysis.warnings else "plain",
        )
    return Said(f"No variation was seen in {cases}", "warn" if analysis.warnings else "good")


def verdict(analysis: Analysis) -> Said:
    if (gate := analysis.gate) is None:
        return headline(analysis)
    if analysis.reading is not None and analysis.reading.stop is None:
        return Said("No verdict yet: the run is unfinished", "warn")
    checks = counted(len(gate.result.checks), "check")
    if failed := sum(not check.passed for check in gate.result.checks):
        return Said(f"Policy failed: {failed:,} of {checks} not met", "bad")
    if any(not each.result.passed for each in analysis.every_gate):
        return Said(f"The latest policy passed, but an earlier one failed: {checks} met", "warn")
    if doubts := len(analysis.warnings):
        return Said(f"Policy passed: {checks} met, with {counted(doubts, 'warning')}", "warn")
    return Said(f"Policy passed: {checks} met", "good")


class VerdictRow(NamedTuple):
    when: str
    verdict: str
    mode: str
    policy: str
    detail: str


def verdict_rows(analysis: Analysis) -> list[VerdictRow]:
    """Every verdict that the run was given, the latest first."""
    is_unfinished = analysis.reading is not None and analysis.reading.stop is None
    rows = []
    for record in analysis.every_gate:
        details = [missed_limits(record.result)]
        if record.report_id != analysis.report.report_id:
            details.append(f"as recorded for the run's report {record.report_id}")
        elif is_unfinished:
            continue
        rows.append(
            VerdictRow(
                f"{record.evaluated_at:%Y-%m-%d %H:%M:%S %Z}",
                "PASS" if record.result.passed else "FAIL",
                record.mode,
                record.policy_sha256[:12],
                "; ".join(filter(None, details)),
            )
        )
    return rows


def coverage(report: ReportRecord) -> str:
    cases = played_cases(report)
    text = (
        f"{report.observed_groups:,} of {counted(cases, 'case')} eligible "
        f"({report.episodes_eligible:,} of {played_episodes(report):,} episodes), "
        f"{report.replays_requested:,} replays each"
    )
    if cases < report.cases_selected:
        text += f", stopped early in a plan of {report.cases_selected:,}"
    if report.cases_selected < report.suite_cases_total:
        how = "picked" if report.sample_rate == 1 else "sampled"
        text += f", {how} from a suite of {report.suite_cases_total:,}"
    return text


def span(interval: Interval | None) -> str:
    return f"{format_metric(interval.low)} to {format_metric(interval.high)}" if interval else "—"


def reason_meaning(reason: str) -> str:
    if counts := re.fullmatch(r"expected_(\d+)_replays_observed_(\d+)", reason):
        return f"Only {counts[2]} of {counts[1]} replays ran."
    return _REASONS.get(reason, "")


def _tallied(counts: list[tuple[str, int]]) -> str:
    named = [f"{isolated(shortened(name))} ×{count}" for name, count in counts[:_MOST_NAMED]]
    return ", ".join(named + ["…"] * (len(counts) > _MOST_NAMED)) or "—"


def value_names(decided: Iterable[str]) -> dict[str, str]:
    """Evidence holds only the hash of a value, so a case's values are numbered instead."""
    values = dict.fromkeys(filter(is_value, decided))
    return {value: f"answer #{number}" for number, value in enumerate(values, 1)}


def group_value_names(group: Group) -> dict[str, str]:
    return value_names(decision for decision, _ in decision_counts(group))


def decisions(group: Group) -> str:
    return counted_decisions(tuple(decision_counts(group)))


@lru_cache(maxsize=4096)
def counted_decisions(counts: tuple[tuple[str, int], ...], first: tuple[str, ...] = ()) -> str:
    """Values are numbered from those in `first`."""
    names = value_names([*first, *(decision for decision, _ in counts)])
    return _tallied([(names.get(decision, decision), count) for decision, count in counts])


def outcomes(group: Group) -> str:
    """The decisions and the errors."""
    return ", ".join(text for text in (decisions(group), errors(group)) if text != "—") or "—"


def decision_of(decision: str | None, error: str | None, group: Group) -> str:
    """Of one replay of the group."""
    if decision is None:
        return f"none: {error or 'free text'}"
    return group_value_names(group).get(decision, decision)


def replay_decisions(group: Group) -> list[str]:
    ends = [
        (each.decision, each.error_kind) if each else (None, "not run") for each in group.replays
    ]
    said = {end: decision_of(*end, group) for end in set(ends)}
    return [said[end] for end in ends]


def errors(group: Group) -> str:
    kinds = Counter(each.error_kind if each else "not run" for each in group.replays)
    return _tallied([(kind, count) for kind, count in kinds.most_common() if kind])


def lane_name(lane: Lane) -> str:
    named = ", ".join(map(str, lane.replays[:_MOST_NAMED]))
    if (more := len(lane.replays) - _MOST_NAMED) > 0:
        named += f" +{more:,}"
    return f"Replay{'s' if len(lane.replays) > 1 else ''} {named}"


def _argument(name: str, value: str | None, row: AlignedStep) -> str:
    others = filter(None, (cell.arguments.get(name) for cell in row.cells))
    shown = "(not passed)" if value is None else contrasted(value, others, 80)
    return f"{isolated(shortened(name))} = {isolated(shown)}"


def cell_notes(cell: Cell, row: AlignedStep) -> list[str]:
    """How a call differs: the arguments themselves, where they were captured."""
    notes = [_argument(*pair, row) for pair in list(cell.arguments.items())[:_MOST_NAMED]]
    if (more := len(cell.arguments) - _MOST_NAMED) > 0:
        notes.append(f"and {more:,} more")
    if cell.change is Change.MOVED and cell.tool is None:
        return ["called elsewhere"]
    # A call was skipped by the replays that lack it, even if they are the majority.
    if cell.tool is None and any(each.change is Change.ADDED for each in row.cells):
        return [_CHANGES[Change.SKIPPED]]
    if cell.change and not (notes and cell.change is Change.ARGUMENTS):
        notes.insert(0, _CHANGES[cell.change])
    return notes


def checked(value: float | str) -> str:
    """A figure of a gate check. Six digits, so that a near miss does not look like its limit."""
    return value if isinstance(value, str) else f"{round(value, 6):.12g}"


def usage(name: str, value: float) -> str:
    """A figure of USAGE_NAMES, with its unit."""
    if name == "cost_usd":
        return format_cost(value)
    if name == "latency_ms":
        return f"{value / 1000:,.1f} s" if value >= 1000 else f"{value:.1f} ms"
    return f"{value:,.0f}"


def total_cost(analysis: Analysis) -> str:
    """What the budget was charged, which is exact only if every cost is known."""
    charged = analysis.report.total_cost_usd
    if (reading := analysis.reading) and (unknown := reading.tally.unknown_costs):
        whose = (
            ", with their reservations" if reading.controls.reservation_micros else " for the rest"
        )
        known = f"; ${charged:.4f} was charged{whose}" if charged else ""
        return f"unknown for {counted(unknown, 'episode')}{known}"
    return f"${charged:.4f}" if charged else "none reported"
