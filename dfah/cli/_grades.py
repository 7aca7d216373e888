"""`dfah grades`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from dfah._files import Document
from dfah._files.grades import SCORE, range_in, read_grades
from dfah._files.rubrics import rubric_in
from dfah._grading.judges import judge_warnings, judges_of, latest_scores
from dfah._grading.played import Episode, read_played
from dfah._loops import run_blocking
from dfah._pages.text import format_metric
from dfah.cli._options import json_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._run_arguments import given_store, run_arguments
from dfah_coordinator.measures.criteria import CriterionResult, GradingMethod, criterion_result
from dfah_coordinator.measures.grading import Kappa, Ratings, is_held_out
from dfah_coordinator.measures.intervals import UNBOUNDED, Interval, Scale
from dfah_protocol.wording import counted

_POWERS = {"quadratic": 2, "linear": 1}


class _Criterion(NamedTuple):
    judge: str | None
    is_rescored: bool
    overall: CriterionResult
    variants: dict[str, CriterionResult]

    def as_json(self) -> dict[str, Any]:
        judge = {"judge": self.judge, "judge_rescored": self.is_rescored}
        return judge | vars(self.overall) | {"variants": self.variants}


def _of_variant(grades: Mapping[str, Ratings], variant: str) -> dict[str, Ratings]:
    return {
        grader: part
        for grader, ratings in grades.items()
        if (part := {item: grade for item, grade in ratings.items() if item.variant == variant})
    }


def _failure_warnings(episodes: Sequence[Episode], graded_cases: set[str]) -> Iterator[str]:
    failed = [
        e.item.variant for e in episodes if e.item.case_id in graded_cases and not e.was_answered
    ]
    for variant in dict.fromkeys(failed):
        count = counted(failed.count(variant), "episode")
        yield f"{variant or 'the run'} gave no answer in {count}, which may flatter its grades"


def _span(found: Interval | Kappa | None) -> str:
    return "—" if found is None or found.low is None else f"{found.low:z.3f} to {found.high:z.3f}"


def _show_kappas(heading: str, kappas: Sequence[Kappa]) -> None:
    say(heading if kappas else f"{heading} no two have graded the same episode")
    rows = [[*k.between, str(k.episodes), format_metric(k.kappa), _span(k)] for k in kappas]
    if rows:
        print_table(["FIRST", "SECOND", "EPISODES", "KAPPA", "95% INTERVAL"], rows)


def _summary_row(name: str, found: CriterionResult, has_judge: bool) -> list[str]:
    kappas = sorted(
        {format_metric(k.kappa) for k in found.graders if k.kappa is not None}, key=float
    )
    mean, bias = found.mean, found.bias
    row = [name, str(found.episodes), format_metric(mean.point if mean else None), _span(mean)]
    row.append(" to ".join(kappas[:1] + kappas[1:][-1:]) or "—")
    return row + [f"{bias.point:+z.3f}" if bias else "—", _span(bias)] * has_judge


def _show(name: str, criterion: _Criterion, weights: str, held: int, rest: int) -> None:
    overall, has_judge = criterion.overall, criterion.judge is not None
    parts = [*criterion.variants.items(), ("all", overall)]
    headings = [name, "EPISODES", "MEAN", "95% INTERVAL", "GRADERS' KAPPA"]
    headings += ["JUDGE'S HELD-OUT BIAS", "95% INTERVAL"] * has_judge
    print_table(headings, [_summary_row(*part, has_judge) for part in parts])
    _show_kappas(f"Between graders ({weights} weights):", overall.graders)
    if has_judge:
        judge = "The judge, as scored again," if criterion.is_rescored else "The judge"
        _show_kappas(f"{judge} on the {held} held-out cases:", overall.held_out)
        _show_kappas(f"{judge} on the {rest} cases to tune it on:", overall.development)


@click.command("grades")
@run_arguments()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("more_files", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--rubric", type=click.Path(path_type=Path), help="Says what the criteria and the scale are."
)
@click.option("--judge", metavar="SCORER", help="The judge.  [default: the run's own scorer]")
@click.option(
    "--held-out",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.5,
    show_default=True,
    help="The share of the cases on which the judge is assessed.",
)
@click.option("--weights", type=click.Choice(list(_POWERS)), default="quadratic", show_default=True)
@json_option
def grades_command(
    *,
    run: str,
    file: Path,
    more_files: tuple[Path, ...],
    rubric: Path | None,
    judge: str | None,
    held_out: float,
    weights: str,
    as_json: bool,
) -> None:
    """Report each criterion's mean grade, and how well graders and a judge agree.

    RUN may also be a study's folder. Each FILE is a sheet from `dfah sheet`, or a CSV with the
    columns case_id, replay, grader, and one for each criterion.
    """
    rules = rubric_in(Document.read(rubric.expanduser())) if rubric else None
    runs = run_blocking(read_played(run, given_store()))
    episodes = [episode for each in runs for episode in each.episodes()]
    grades, warnings = read_grades([file, *more_files], {e.code: e.item for e in episodes}, rules)
    scored = run_blocking(latest_scores(runs))
    judges = judges_of(list(grades), judge, list(scored))
    cases = {item.case_id for each in grades.values() for given in each.values() for item in given}
    held = {case_id for case_id in cases if is_held_out(case_id, held_out)}
    method = GradingMethod({e.item.case_id: e.task for e in episodes}, held, _POWERS[weights])
    criteria = {}
    for name, given in grades.items():
        scale = Scale(*range_in(rules, name)) if rules else UNBOUNDED
        scores = (judges[name], scored[judges[name]].scores) if name in judges else None
        criteria[name] = _Criterion(
            judges.get(name),
            name in judges and scored[judges[name]].is_rescored,
            criterion_result(given, scores, scale, method),
            {
                each.variant: criterion_result(
                    _of_variant(given, each.variant), scores, scale, method
                )
                for each in runs
                if each.variant
            },
        )
        if name in judges:
            warnings += judge_warnings(judges[name], scored[judges[name]], given, scale)
    if unjudged := [name for name in grades if name not in judges]:
        warnings.append(f"no scorer goes with {', '.join(unjudged)}, so no judge is compared there")
    warnings += _failure_warnings(episodes, cases)
    if as_json:
        fields = {name: each.as_json() for name, each in criteria.items()}
        first = fields.get(SCORE) or next(iter(fields.values()))
        print_json(
            {"weights": weights}
            | {key: first[key] for key in ("graders", "judge", "held_out", "development")}
            | {"criteria": fields, "held_out_cases": sorted(held), "warnings": warnings}
        )
        return
    for position, (name, criterion) in enumerate(criteria.items()):
        if position:
            say("")
        _show(name, criterion, weights, len(held), len(cases - held))
    for warning in warnings:
        warn(warning)
