"""`dfah analyze`."""

import click

from dfah._runtime.loops import run_blocking
from dfah.cli._options import json_option, run_argument
from dfah.cli._output import print_json, say, warn
from dfah.report._reading import read_report
from dfah.report._text import coverage_line, metrics_line, warnings_of


@click.command("analyze")
@run_argument
@click.option("--report", "page", metavar="FILE", help="Write the report as a page.")
@json_option
def analyze_command(run: str, page: str | None, as_json: bool) -> None:
    """Regenerate a run's report from its evidence. It works on an unfinished run too."""
    report, reading = run_blocking(read_report(run))
    if page is not None:
        report.to_html(page)
    if as_json:
        print_json(report)
    else:
        verified = "verified" if report.artifacts_verified else "unverified"
        name = f"{report.suite_id}@{report.suite_version}"
        say(f"{name}: {metrics_line(report)}, artifacts={verified}")
        if coverage := coverage_line(report):
            say(coverage)
    for warning in warnings_of(reading):
        warn(warning)
