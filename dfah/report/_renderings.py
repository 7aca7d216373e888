"""The public renderings. What they need is imported on use, to keep `import dfah` quick."""

from dfah.report._warnings import report_warnings
from dfah_protocol.records.report import ReportRecord


def render_html(report: ReportRecord) -> str:
    """One self-contained page. A report that is apart from its run gives a smaller one."""
    from dfah._pages.analysis import analysis_of
    from dfah._pages.report import report_page

    return report_page(analysis_of(report, report_warnings(report)))


def render_markdown(report: ReportRecord) -> str:
    """A summary for a pull request."""
    from dfah._pages.analysis import analysis_of
    from dfah._pages.markdown import report_markdown

    return report_markdown(analysis_of(report, report_warnings(report)))
