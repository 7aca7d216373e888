"""The scores of a run. Unlike agreement, they need no whole group: each episode has its own."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import UNBOUNDED, YES_OR_NO, Interval, Scale, mean_interval
from dfah_protocol.formats.plan import Scorer


@dataclass(frozen=True)
class ScoreSummary:
    """`mean` weights tasks alike, then the cases of a task, then the replays of a case."""

    version: str
    higher_is_better: bool
    mean: Interval | None
    episodes: int
    scored: int
    scorer_failures: int


def scale_of(scorer: Scorer) -> Scale:
    return YES_OR_NO if scorer.is_share else UNBOUNDED


def scores_of(group: Group) -> dict[str, list[float | None]]:
    scores = defaultdict(list)
    for outcome in group.replays:
        if outcome and outcome.extras and outcome.extras.scores:
            for name, score in outcome.extras.scores.items():
                scores[name].append(score)
    return scores


class ScoreTally:
    """An observer."""

    def __init__(self) -> None:
        self._samples: defaultdict[str, Counter[tuple[str, float]]] = defaultdict(Counter)
        self._scored: Counter[str] = Counter()
        self._failed: Counter[str] = Counter()
        self._episodes = 0

    def __call__(self, group: Group) -> None:
        self._episodes += len(group.replays) - group.replays.count(None)
        for name, scores in scores_of(group).items():
            known = [score for score in scores if score is not None]
            self._scored[name] += len(known)
            self._failed[name] += len(scores) - len(known)
            if known:
                self._samples[name][group.task, fmean(known)] += 1

    def summaries(self, scorers: Sequence[Scorer]) -> dict[str, ScoreSummary]:
        return {scorer.name: self._summary(scorer) for scorer in scorers}

    def _summary(self, scorer: Scorer) -> ScoreSummary:
        sample = self._samples.get(scorer.name)
        return ScoreSummary(
            version=scorer.version,
            higher_is_better=scorer.higher_is_better,
            mean=mean_interval(sample, scale_of(scorer)) if sample else None,
            episodes=self._episodes,
            scored=self._scored[scorer.name],
            scorer_failures=self._failed[scorer.name],
        )


def described(summary: ScoreSummary) -> str:
    mean = summary.mean
    text = (
        "unavailable" if mean is None else f"{mean.point:.3f} ({mean.low:.3f} to {mean.high:.3f})"
    )
    failed = f", scorer failed on {summary.scorer_failures}" if summary.scorer_failures else ""
    return f"{text}, {summary.scored}/{summary.episodes} episodes scored{failed}"
