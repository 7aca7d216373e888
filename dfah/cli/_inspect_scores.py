"""What `dfah inspect` shows of a run's scores. A case that is always wrong never varies."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from dfah._loops import run_blocking
from dfah._pages import wording
from dfah._pages.text import format_metric
from dfah.cli._output import print_table, say
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.review import decision_counts
from dfah_coordinator.measures.scores import ScoreTally, case_scores, described, scale_of, scores_of
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.plan import Plan
from dfah_protocol.scores import Scores

_MOST_WORST = 10


def case_means(group: Group, scorers: Sequence[Scorer]) -> dict[str, float | None]:
    counted = {scorer.name: case_scores(group, scorer).counted for scorer in scorers}
    return {name: fmean(values) if values else None for name, values in counted.items()}


def replay_scores(group: Group) -> dict[int, Scores]:
    return {
        replay: scores_of(outcome)
        for replay, outcome in enumerate(group.replays)
        if outcome is not None
    }


def score_cell(scores: Scores, name: str) -> str:
    return "scorer failed" if scores.get(name, 0) is None else format_metric(scores.get(name))


def case_json(group: Group, plan: Plan) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if plan.design.scorers:
        by_replay = replay_scores(group).items()
        fields["scores"] = [{"replay_index": at, "scores": scores} for at, scores in by_replay]
    if expected := plan.expected_label(group.case_id):
        fields["expected"] = expected
    return fields


class RunScores:
    """Each score's mean, and the cases that did worst by it."""

    def __init__(self, reading: Reading, limit: int) -> None:
        self._scorers, self._most = reading.plan.design.scorers, min(limit, _MOST_WORST)
        self._tally = ScoreTally(self._scorers)
        self._worst: dict[str, list[tuple[float, Group]]] = {s.name: [] for s in self._scorers}
        if self._scorers:
            run_blocking(_observe(reading, self))

    def __call__(self, group: Group) -> None:
        by_scorer = self._tally.add(group)
        for scorer in self._scorers:
            scale, sign = scale_of(scorer), 1 if scorer.higher_is_better else -1
            best = scale.highest if scorer.higher_is_better else scale.lowest
            if (values := by_scorer[scorer.name].counted) and (mean := fmean(values)) != best:
                worst = self._worst[scorer.name]
                worst.append((mean, group))
                worst.sort(key=lambda each: (sign * each[0], each[1].case_id))
                del worst[self._most :]

    def as_json(self) -> dict[str, Any]:
        worst = {
            name: [
                {
                    "case_id": group.case_id,
                    "task": group.task,
                    "score": mean,
                    "decisions": dict(decision_counts(group)),
                }
                for mean, group in cases
            ]
            for name, cases in self._worst.items()
        }
        return {"scores": self._tally.summaries(), "worst_scores": worst} if worst else {}

    def show(self) -> None:
        for name, summary in self._tally.summaries().items():
            say("")
            say(f"Score {name}: {described(summary)}")
            if rows := [
                (group.case_id, group.task, format_metric(mean), wording.decisions(group))
                for mean, group in self._worst[name]
            ]:
                print_table(("Worst cases", "Task", name, "Decisions"), rows)


async def _observe(reading: Reading, scores: RunScores) -> None:
    await reading.observe([scores])
