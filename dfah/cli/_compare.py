"""`dfah compare`."""

import click

from dfah._loops import run_blocking
from dfah._pages.comparison import (
    Compared,
    compare_runs,
    comparison_page,
)
from dfah._pages.comparison_text import figure_name, move_lines, side_texts, suite_changes
from dfah._pages.text import format_change, format_metric
from dfah.cli._documents import apart_from, refuse_evidence_folders, write_document
from dfah.cli._errors import RefusalError, as_click_error
from dfah.cli._numbers import FiniteRange
from dfah.cli._options import json_option, only_tools_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah_coordinator.measures.comparison import Comparison
from dfah_coordinator.measures.intervals import Verdict
from dfah_coordinator.measures.moved_cases import PATH, MovedCase
from dfah_protocol.wording import counted

_MOST_CASES = 20


def _print_differences(result: Comparison) -> None:
    rows = [
        (
            figure_name(name),
            format_metric(each.a),
            format_metric(each.b),
            format_change(each.point),
            f"{format_change(each.low)} to {format_change(each.high)}",
            each.verdict,
        )
        for name, each in result.differences.items()
    ]
    print_table(("Measure", "A", "B", "B − A", "95% interval", "Verdict"), rows)
    if result.verdict is Verdict.INCONCLUSIVE and any(row[-1] != result.verdict for row in rows):
        say(
            "The overall verdict needs DAR, TARseq, TARstrong, a score or the eligible share "
            f"to differ at {100 * result.verdict_level:.3g}%."
        )


def _case_row(case: MovedCase) -> tuple[str, ...]:
    is_path_alone = case.changes == (PATH,)
    sides = (path if is_path_alone else decisions for decisions, path in side_texts(case, 80))
    return case.case_id, ", ".join(line.text for line in move_lines(case)), *sides


def _print_comparison(compared: Compared) -> None:
    cases = compared.moved
    say(f"{compared.verdict().text}.")
    say("A is {}, and B is {}.".format(*compared.names))
    for line in (compared.changes(), *compared.notes()):
        say(line)
    for kind, listed in suite_changes(compared.result.suite_changes, _MOST_CASES):
        say(f"{kind}: {listed}")
    say("")
    _print_differences(compared.result)
    if cases:
        say("")
        print_table(("Case", "What moved", "A", "B"), [_case_row(c) for c in cases[:_MOST_CASES]])
    if len(cases) > _MOST_CASES:
        say(f"{counted(len(cases) - _MOST_CASES, 'more case')} moved; --json lists them all.")
    say("")
    if settings := compared.settings():
        print_table(("Field", "A", "B"), settings)
    else:
        say("The manifests and designs are the same.")


@click.command("compare")
@run_arguments(run_a="A", run_b="B")
@click.option(
    "--report", "page", metavar="FILE", help="Write the comparison as a page; - is stdout."
)
@click.option("--fail-on-regression", is_flag=True, help="Exit 1 if the verdict is worse.")
@click.option(
    "--margin",
    type=FiniteRange(0, 1, min_open=True, max_open=True),
    metavar="LOSS",
    help="Exit 1 unless B is shown to have lost no more than this, such as 0.03, in every figure.",
)
@only_tools_option
@json_option
def compare_command(
    run_a: str,
    run_b: str,
    page: str | None,
    fail_on_regression: bool,
    margin: float | None,
    only_tools: tuple[str, ...],
    as_json: bool,
) -> None:
    """Compare run B with the baseline A, on the cases that are the same in both.

    With --fail-on-regression or --margin, the exit code is 1 only for a verdict, and 2 if the runs
    could not be compared.
    """
    try:
        refuse_evidence_folders([page], [run_a, run_b], as_json=as_json)
        compared = run_blocking(compare_runs(run_a, run_b, only_tools, margin))
        if page:
            write_document(page, comparison_page(compared))
    except Exception as error:
        refusal = error if isinstance(error, click.ClickException) else as_click_error(error)
        # Unless 1 would be taken for a verdict, an error exits as in every other command.
        if refusal is None or not (fail_on_regression or margin):
            raise
        raise RefusalError(refusal.message) from None
    if as_json:
        print_json(compared.as_json())
    else:
        with apart_from(page):
            _print_comparison(compared)
    for warning in compared.warnings:
        warn(warning)
    if (checked := compared.result.margin) is not None:
        has_failed = checked.verdict != "no_worse"
    else:
        has_failed = fail_on_regression and compared.result.verdict is Verdict.WORSE
    if has_failed:
        raise click.exceptions.Exit(1)
