"""Finds the scores that a criterion's grades are compared with."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite

from dfah._files.grades import SCORE
from dfah._grading.played import PlayedRun
from dfah_coordinator.measures.grading import Item, Ratings
from dfah_coordinator.measures.intervals import Scale
from dfah_coordinator.measures.scores import scale_of, scores_of
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Attempt, Scorer
from dfah_protocol.scores import MODEL_JUDGED
from dfah_storage.rescorings import read_rescorings
from dfah_worker.scoring.scorers import BUILT_IN


@dataclass
class GivenScores:
    """What one scorer gave, in its latest version for each run."""

    scores: dict[Item, float] = field(default_factory=dict)
    pins: set[Scorer] = field(default_factory=set)
    # Whether any come from `dfah rescore`, and not from the sealed evidence.
    is_rescored: bool = False


async def latest_scores(runs: Sequence[PlayedRun]) -> dict[str, GivenScores]:
    found: dict[str, GivenScores] = {}
    for run in runs:
        episodes = list(run.episodes())
        sealed = {each.outcome.attempt: scores_of(each.outcome) for each in episodes}
        latest = {pin.name: (pin, sealed) for pin in run.reading.plan.design.scorers}
        for record in (await read_rescorings(run.store)).values():
            later = {Attempt(each.episode, each.attempt): each.scores for each in record.attempts}
            latest |= {pin.name: (pin, later) for pin in record.scorers}
        for name, (pin, by_attempt) in latest.items():
            given = found.setdefault(name, GivenScores())
            given.pins.add(pin)
            given.is_rescored |= by_attempt is not sealed
            for each in episodes:
                if (score := by_attempt.get(each.outcome.attempt, {}).get(name)) is not None:
                    given.scores[each.item] = score
    return found


def judges_of(criteria: Sequence[str], wanted: str | None, names: Sequence[str]) -> dict[str, str]:
    """A criterion goes with the scorer of its name, and a lone `score` with the user's own."""
    judges = {
        criterion: name
        for criterion in criteria
        for name in (criterion, MODEL_JUDGED + criterion)
        if name in names
    }
    plain = SCORE if SCORE in criteria else criteria[0]
    if wanted is not None:
        if wanted not in names:
            has = ", ".join(names) or "none; run it with --scorer"
            raise ConfigurationError(f"the run has no scorer {wanted!r}; it has {has}")
        if plain != SCORE and len(criteria) > 1:
            raise ConfigurationError(
                "--judge is for a sheet with one criterion; name each column as its scorer"
            )
        judges[plain] = wanted
    elif plain == SCORE and (own := [name for name in names if name not in BUILT_IN]):
        if len(own) > 1:
            raise ConfigurationError(f"choose the judge with --judge: {', '.join(own)}")
        judges[plain] = own[0]
    return judges


def judge_warnings(
    judge: str, given: GivenScores, grades: Mapping[str, Ratings], scale: Scale
) -> Iterator[str]:
    """`scale` is that of the graders, and unbounded if no rubric gives it."""
    graded = {item for ratings in grades.values() for item in ratings}
    if unscored := len(graded - given.scores.keys()):
        yield f"{judge} has no score for {unscored} of {len(graded)} graded episodes"
    if len(given.pins) > 1:
        yield f"the variants were scored by different versions of {judge}; rescore the whole study"
    most = max((grade for ratings in grades.values() for grade in ratings.values()), default=0)
    highest = max(given.scores.values(), default=most)
    others = {(each.lowest, each.highest) for each in map(scale_of, given.pins)}
    others -= {(scale.lowest, scale.highest)}
    if isfinite(scale.highest) and (known := [each for each in others if all(map(isfinite, each))]):
        low, high = min(known)
        yield (
            f"{judge} scores from {low:g} to {high:g} and the rubric from {scale.lowest:g} to "
            f"{scale.highest:g}; kappa and the bias need both on one scale"
        )
    elif highest <= 1 < most or highest > 2 * most > 0:
        yield (
            f"{judge} scores up to {highest:g} and the graders up to {most:g}; "
            "kappa needs both on one scale"
        )
