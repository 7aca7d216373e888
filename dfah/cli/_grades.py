"""`dfah grades`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from dfah._files.grades import read_grades
from dfah._loops import run_blocking
from dfah._pages.text import format_metric
from dfah.cli._options import json_option
from dfah.cli._output import print_json, print_table, say, warn
from dfah.cli._run_arguments import run_arguments
from dfah_coordinator.evidence.locations import read_report
from dfah_coordinator.measures import grading
from dfah_coordinator.measures.grading import Item, Kappa, Ratings
from dfah_coordinator.measures.groups import Group
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.scores import Scores
from dfah_worker.scoring.scorers import BUILT_IN

_POWERS = {"quadratic": 2, "linear": 1}


def _read_scores(run: str) -> tuple[dict[Item, Scores], list[str]]:
    """The scores of every episode that was played, and the names of the run's scorers."""
    episodes: dict[Item, Scores] = {}

    def collect(group: Group) -> None:
        for replay, outcome in enumerate(group.replays):
            if outcome is not None:
                episodes[group.case_id, replay] = (outcome.extras and outcome.extras.scores) or {}

    reading = run_blocking(read_report(run, [collect]))
    return episodes, [scorer.name for scorer in reading.plan.design.scorers]


def _choose_judge(wanted: str | None, names: list[str]) -> str | None:
    if wanted is None:
        own = [name for name in names if name not in BUILT_IN]
        if len(own) > 1:
            raise ConfigurationError(f"choose the judge with --judge: {', '.join(own)}")
        return own[0] if own else None
    if wanted not in names:
        has = ", ".join(names) or "none; run it with --scorer"
        raise ConfigurationError(f"the run has no scorer {wanted!r}; it has {has}")
    return wanted


def _warnings(judge: str | None, scores: Ratings, grades: Mapping[str, Ratings]) -> list[str]:
    if judge is None:
        return ["the run has no scorer of your own, so no judge is compared; see --judge"]
    graded = {item for ratings in grades.values() for item in ratings}
    warnings = []
    if unscored := len(graded - scores.keys()):
        warnings.append(f"{judge} has no score for {unscored} of {len(graded)} graded episodes")
    given = [grade for ratings in grades.values() for grade in ratings.values()]
    highest = max(scores.values(), default=max(given))
    if highest <= 1 < max(given) or highest > 2 * max(given) > 0:
        warnings.append(
            f"{judge} scores up to {highest:g} and the graders up to {max(given):g}; "
            "kappa needs both on one scale"
        )
    return warnings


def _show(heading: str, kappas: Sequence[Kappa]) -> None:
    say(heading if kappas else f"{heading} no two have graded the same episode")
    rows = [
        [
            *each.between,
            str(each.episodes),
            format_metric(each.kappa),
            "—" if each.low is None else f"{each.low:.3f} to {each.high:.3f}",
        ]
        for each in kappas
    ]
    if rows:
        print_table(["FIRST", "SECOND", "EPISODES", "KAPPA", "95% INTERVAL"], rows)


@click.command("grades")
@run_arguments()
@click.argument("file", type=click.Path(path_type=Path))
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
    *, run: str, file: Path, judge: str | None, held_out: float, weights: str, as_json: bool
) -> None:
    """Measure how well graders agree with each other, and a judge scorer with them.

    FILE is a CSV with the columns case_id, replay, grader and score.
    """
    episodes, names = _read_scores(run)
    judge, power = _choose_judge(judge, names), _POWERS[weights]
    grades = read_grades(file, episodes)
    scores = {
        item: score
        for item, each in episodes.items()
        if (score := each.get(judge or "")) is not None
    }
    graded_cases = {case_id for ratings in grades.values() for case_id, _ in ratings}
    held = {case_id for case_id in graded_cases if grading.is_held_out(case_id, held_out)}

    def judged(cases: set[str]) -> list[Kappa]:
        part = {item: score for item, score in scores.items() if item[0] in cases}
        return grading.against_graders(judge, part, grades, power) if judge else []

    graders, on_held_out = grading.between_graders(grades, power), judged(held)
    on_the_rest, warnings = judged(graded_cases - held), _warnings(judge, scores, grades)
    if as_json:
        print_json(
            {
                "weights": weights,
                "graders": graders,
                "judge": judge,
                "held_out": on_held_out,
                "development": on_the_rest,
                "held_out_cases": sorted(held),
                "warnings": warnings,
            }
        )
        return
    _show(f"Between graders ({weights} weights):", graders)
    if judge is not None:
        _show(f"The judge on the {len(held)} held-out cases:", on_held_out)
        _show(f"The judge on the {len(graded_cases - held)} cases to tune it on:", on_the_rest)
    for warning in warnings:
        warn(warning)
