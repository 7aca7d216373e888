"""Tells the report of a run that stopped early."""

from dfah_protocol.records.report import ReportRecord

# The `partial_reason` of such a run. It is stored, so a change of wording needs a new format.
STOPPED_EARLY = "the run stopped early, since its verdict was settled"


def has_stopped_early(report: ReportRecord) -> bool:
    return report.partial_reason == STOPPED_EARLY


def played_cases(report: ReportRecord) -> int:
    """The cases that the report answers for. Those that an early stop spared are not missing."""
    if has_stopped_early(report):
        return report.observed_groups + report.ineligible_groups
    return report.cases_selected
