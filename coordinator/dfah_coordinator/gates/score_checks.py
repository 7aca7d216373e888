"""Holds scores to limits. An episode that lacks its score counts as the worst for the limit."""

from collections import Counter
from math import isfinite
from statistics import fmean

from dfah_coordinator.gates.rule_checks import suggestion, unknown_task
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import mean_interval
from dfah_coordinator.measures.scores import case_scores, scale_of
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.plan import Plan
from dfah_protocol.records.gate import GateCheck
from dfah_protocol.records.limits import ScoreLimit
from dfah_protocol.wording import counted

# The part of the interval that each key of a limit holds to it.
_PARTS = {"min": "point", "max": "point", "min_low": "low", "max_high": "high"}


def _is_floor(bound: str) -> bool:
    return bound.startswith("min")


def _worst(scorer: Scorer, bound: str) -> float:
    scale = scale_of(scorer)
    return scale.lowest if _is_floor(bound) else scale.highest


def limited_score(group: Group, scorer: Scorer, bound: str) -> float | None:
    """A case's mean as one key of a limit sees it, or None if the case has nothing to score.

    It is infinite if a score is missing and the scorer's range has no end on that side.
    """
    scores = case_scores(group, scorer)
    values = scores.given + [_worst(scorer, bound)] * scores.missing
    return fmean(values) if values else None


class ScoreBoundTally:
    """An observer, for one key of one limit."""

    def __init__(self, limit: ScoreLimit, bound: str, plan: Plan) -> None:
        self._limit, self._bound, self._plan = limit, bound, plan
        self._scorer = next((s for s in plan.design.scorers if s.name == limit.score), None)
        self._sample: Counter[tuple[str, float]] = Counter()
        self._episodes = self._scored = self._missing = 0

    def __call__(self, group: Group) -> None:
        if self._scorer is None or self._limit.task not in (None, group.task):
            return
        scores = case_scores(group, self._scorer)
        self._episodes += len(group.replays) - group.replays.count(None)
        self._scored += len(scores.given)
        self._missing += scores.missing
        if (value := limited_score(group, self._scorer, self._bound)) is not None:
            self._sample[group.task, value] += 1

    def check(self) -> GateCheck:
        name, limit = self._limit.name(self._bound), self._limit.bounds[self._bound]
        figure = self._figure()
        if isinstance(figure, str):
            return GateCheck(name=name, passed=False, observed=figure, expected=limit)
        detail = f"{self._scored:,} of {counted(self._episodes, 'episode')} scored"
        if self._missing and self._scorer:
            worst = _worst(self._scorer, self._bound)
            detail += f", {self._missing:,} without a score counted as {worst:g}"
        warnings: tuple[str, ...] = ()
        if passed_over := self._episodes - self._scored - self._missing:
            warnings = (
                f"the limit on {self._limit.score} leaves out {counted(passed_over, 'episode')} "
                "in which the scorer found nothing to score",
            )
        passed = figure >= limit if _is_floor(self._bound) else figure <= limit
        return GateCheck(
            name=name,
            passed=passed,
            observed=figure,
            expected=limit,
            detail=detail,
            warnings=warnings,
        )

    def _figure(self) -> float | str:
        """Text says why there is none."""
        name = self._limit.score
        if self._scorer is None:
            hint = suggestion(name, [each.name for each in self._plan.design.scorers])
            return f"undefined (the run has no score {name!r}{hint or '; add it with --scorer'})"
        if task := unknown_task(self._limit.task, self._plan):
            return task
        if not self._scored:
            return "undefined (no episode was scored)"
        if self._missing and not isfinite(_worst(self._scorer, self._bound)):
            return (
                f"unknown (no score for {counted(self._missing, 'episode')}, "
                "and the scorer declares no range to count them in)"
            )
        interval = mean_interval(self._sample, scale_of(self._scorer))
        figure: float = getattr(interval, _PARTS[self._bound])
        return figure if isfinite(figure) else "undefined (too few cases for an interval)"
