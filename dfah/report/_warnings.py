"""The warnings of a report, for programs."""

from collections.abc import Sequence

from dfah_coordinator.evidence.warnings import warnings_of
from dfah_protocol.log import log
from dfah_protocol.records.gate import GateResult
from dfah_protocol.records.report import ReportRecord

_APART = "this report is apart from its run, so failed tool calls and unknown costs do not show"


def attach_warnings(report: ReportRecord, warnings: Sequence[str]) -> None:
    """For a report that comes from a console, which has read its run."""
    report.__dict__["_warnings"] = tuple(warnings)


def report_warnings(report: ReportRecord) -> list[str]:
    if (attached := report.__dict__.get("_warnings")) is not None:
        return list(attached)
    reading = report.__dict__.get("_reading")
    if reading is None:
        return [*filter(None, [report.partial_reason]), _APART]
    return [*filter(None, [report.__dict__.get("_reuse")]), *warnings_of(reading)]


def log_warnings(report: ReportRecord) -> None:
    """Not through Python's own warnings, which a program may have turned into errors."""
    for warning in report_warnings(report):
        log.warning("report_warning", report=report.report_id, warning=warning)


def log_policy_warnings(report: ReportRecord, result: GateResult) -> None:
    for warning in result.warnings:
        log.warning("policy_warning", report=report.report_id, warning=warning)
