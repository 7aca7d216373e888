"""What the grades of one criterion show: their mean, their agreement, and a judge's bias."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass
from statistics import fmean

from dfah_coordinator.measures.grading import (
    Kappa,
    Ratings,
    against_graders,
    between_graders,
    mean_grades,
)
from dfah_coordinator.measures.intervals import (
    UNBOUNDED,
    Interval,
    Scale,
    mean_interval,
    paired_difference,
)


@dataclass(frozen=True)
class Bias(Interval):
    """The judge's score minus the graders' mean, on held-out cases."""

    cases: int


@dataclass(frozen=True)
class CriterionResult:
    # Those that have a grade.
    episodes: int
    # It weights tasks alike, then the cases of a task, its episodes, and their graders.
    mean: Interval | None
    graders: list[Kappa]
    held_out: list[Kappa]
    development: list[Kappa]
    bias: Bias | None


@dataclass(frozen=True)
class GradingMethod:
    # By case.
    tasks: Mapping[str, str]
    held_out: Container[str]
    power: int


def _case_means(ratings: Ratings) -> dict[str, float]:
    by_case = defaultdict(list)
    for item, value in ratings.items():
        by_case[item.case_id].append(value)
    return {case_id: fmean(values) for case_id, values in by_case.items()}


def _bias(scores: Ratings, means: Ratings) -> Bias | None:
    gaps = _case_means(
        {item: scores[item] - mean for item, mean in means.items() if item in scores}
    )
    if not gaps:
        return None
    found = paired_difference([("", round(gap, 12)) for gap in gaps.values()], UNBOUNDED)
    return Bias(found.point, found.low, found.high, len(gaps))


def criterion_result(
    grades: Mapping[str, Ratings],
    judge: tuple[str, Ratings] | None,
    scale: Scale,
    method: GradingMethod,
) -> CriterionResult:
    """`grades` are by grader. The judge is its name and its scores."""
    means, (name, scores) = mean_grades(grades), judge or ("", {})
    sample = [(method.tasks[case_id], mean) for case_id, mean in _case_means(means).items()]
    held = {item: score for item, score in scores.items() if item.case_id in method.held_out}
    rest = {item: score for item, score in scores.items() if item not in held}
    return CriterionResult(
        episodes=len(means),
        mean=mean_interval(sample, scale) if sample else None,
        graders=between_graders(grades, method.power),
        held_out=against_graders(name, held, grades, method.power) if judge else [],
        development=against_graders(name, rest, grades, method.power) if judge else [],
        bias=_bias(held, means),
    )
