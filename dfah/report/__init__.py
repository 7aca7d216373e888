"""The report of a run, and its renderings."""

from dfah._pages.text import format_ineligibility_reasons, format_metric
from dfah.report._record import Report
from dfah.report._renderings import render_html, render_markdown

__all__ = [
    "Report",
    "format_ineligibility_reasons",
    "format_metric",
    "render_html",
    "render_markdown",
]
