"""`dfah analyze`."""

import io
import os

import click

from dfah._export.tables import write_tables
from dfah._loops import run_blocking
from dfah._pages.analysis import Analysis, analyze
from dfah._pages.markdown import report_markdown
from dfah._pages.report import report_page
from dfah._pages.text import coverage_line, format_metric, metrics_line
from dfah._pages.wording import OBSERVED, headline, span, verdict_rows
from dfah.cli._documents import apart_from, refuse_evidence_folders, write_document
from dfah.cli._options import json_option, only_tools_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah.report import Report
from dfah_coordinator.evidence.locations import locate

_MOST_ROWS = 15


def _print_summary(analysis: Analysis) -> None:
    report, intervals = analysis.report, analysis.intervals
    verified = "verified" if report.artifacts_verified else "unverified"
    say(f"{report.suite_id}@{report.suite_version}: {metrics_line(report)}, artifacts={verified}")
    if coverage := coverage_line(report):
        say(coverage)
    if paths := intervals["pairwise_tar_seq"]:
        decisions = format_metric(found.point if (found := intervals["pairwise_dar"]) else None)
        dar, tar, gap = (span(intervals[name]) for name in ("dar", "tar_seq", "gap"))
        say(f"95% intervals: DAR {dar}, TARseq {tar}, gap {gap}")
        say(f"Pairwise agreement: decisions {decisions}, paths {paths.point:.3f}")
        if alike := intervals["path_similarity"]:
            say(f"Path similarity: {alike.point:.3f} ({span(alike)})")
        say(f"{headline(analysis).text}.")
    if report.manifest.is_observed:
        say(OBSERVED)
    for section in analysis.sections:
        say(section.line)
        if section.rows:
            print_table(section.headings, section.rows[:_MOST_ROWS])
        if (more := len(section.rows) - _MOST_ROWS) > 0:
            say(f"{more:,} more rows are in --report and --json.")
    for row in verdict_rows(analysis):
        detail = f": {row.detail}" if row.detail else ""
        say(f"{row.when}: {row.verdict} under policy {row.policy}, in {row.mode} mode{detail}")


@click.command("analyze")
@run_arguments()
@click.option("--report", "page", metavar="FILE", help="Write the report as one HTML page.")
@click.option("--markdown", metavar="FILE", help="Write a summary for a pull request.")
@click.option("--csv", metavar="FILE", help="Write a row for every case.")
@only_tools_option
@json_option
def analyze_command(
    run: str,
    page: str | None,
    markdown: str | None,
    csv: str | None,
    only_tools: tuple[str, ...],
    as_json: bool,
) -> None:
    """Regenerate a run's report from its evidence. It works on an unfinished run too."""
    refuse_evidence_folders([page, markdown, csv], [run], as_json=as_json)
    detailed = bool(as_json or page or markdown)
    if not os.path.isfile(locate(run)[0]):
        analysis = run_blocking(analyze(run, detailed=detailed, only_tools=only_tools))
    elif csv or only_tools:
        flag = "--csv" if csv else "--only-tools"
        raise click.UsageError(f"{flag} needs the run's folder, and {run} is only its report")
    else:
        loose = Report.from_json(run, allow_unverified=True)
        analysis = Analysis(loose, [f"{run} is outside its run, so it could not be verified"])
    if page:
        write_document(page, report_page(analysis))
    if markdown:
        write_document(markdown, report_markdown(analysis))
    if csv and analysis.reading:
        run_blocking(write_tables(analysis.reading, {"cases": (table := io.BytesIO())}, "csv"))
        write_document(csv, table.getvalue())
    if as_json:
        print_json(analysis.as_json())
    else:
        with apart_from(page, markdown, csv):
            _print_summary(analysis)
    for warning in analysis.warnings:
        warn(warning)
