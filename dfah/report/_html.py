"""A report as one self-contained page."""

from html import escape

from dfah.report._text import coverage_line, format_metric, metrics_line
from dfah_protocol.records.report import ReportRecord

_MOST_ROWS = 1000


def render_html(report: ReportRecord) -> str:
    cases = sorted(report.case_reports, key=lambda case: (case.dar, case.tar.strong))[:_MOST_ROWS]
    rows = "".join(
        f"<tr><td>{escape(case.task)}<td>{escape(case.case_id)}<td>{format_metric(case.dar)}"
        f"<td>{format_metric(case.tar.seq)}<td>{case.path_variation_kind}"
        for case in cases
    )
    title = escape(f"{report.suite_id}@{report.suite_version}")
    return (
        f'<!doctype html><meta charset="utf-8"><title>{title}</title><h1>{title}</h1>'
        f"<p>{metrics_line(report)} status={report.status}<p>{escape(coverage_line(report) or '')}"
        f"<p>The {len(cases)} least stable of {report.observed_groups} eligible cases."
        f"<table><tr><th>Task<th>Case<th>DAR<th>TARseq<th>Variation{rows}</table>"
    )
