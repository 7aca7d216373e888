"""The scores of a run. Unlike agreement, they need no whole group: each episode has its own."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf, isfinite
from statistics import fmean

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import SHARE, Interval, Scale, mean_interval
from dfah_coordinator.measures.pass_k import PassTally
from dfah_protocol.formats.pack import HARNESS_ERROR, NO_OUTCOME, Outcome
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.scores import ACCURACY, RETENTION, TOOL_PRECISION, TOOL_RECALL, Scores
from dfah_protocol.states import EpisodeStatus
from dfah_tracing.runs import Unavailable

_MOST_DESCRIBED_K = 4
# The agent may well have answered, but its spans could not be read.
_UNOBSERVED = {f"trace_{gap}" for gap in Unavailable if gap is not Unavailable.RUN_FAILED}
# Or its log does not say how well it did.
_UNOBSERVED |= {HARNESS_ERROR, NO_OUTCOME}
# They score even the answer of a failed episode, unless there is no ground truth to hold it to.
_SCORE_ANY_ANSWER = (ACCURACY, RETENTION, TOOL_PRECISION, TOOL_RECALL)
_FAILED_ANSWERS = (EpisodeStatus.PARSE_FAILURE, EpisodeStatus.TOOL_ERROR)


@dataclass(frozen=True)
class ScoreSummary:
    """`mean` weights tasks alike, then the cases of a task, then the replays of a case."""

    version: str
    higher_is_better: bool
    mean: Interval | None
    episodes: int
    scored: int
    scorer_failures: int
    # Episodes that failed by their own doing before they could be scored. They count as the worst
    # score or, if the scorer declares none, are left out.
    failed_as_worst: int
    failed_left_out: int
    # pass^k from k = 1, and how many cases each is over. None unless the score is yes or no.
    pass_k: list[float] | None = None
    pass_k_cases: list[int] | None = None


def scale_of(scorer: Scorer) -> Scale:
    if scorer.is_share:
        return SHARE
    lowest, highest = scorer.lowest, scorer.highest
    return Scale(-inf if lowest is None else lowest, inf if highest is None else highest)


def failed_by_itself(outcome: Outcome) -> bool:
    kind = outcome.error_kind
    return kind is not None and not outcome.lost and kind not in _UNOBSERVED


def scores_of(outcome: Outcome) -> Scores:
    return (outcome.extras and outcome.extras.scores) or {}


def _was_passed_over(outcome: Outcome, scorer: Scorer) -> bool:
    """Whether an episode's lack of a score says that there was nothing to score."""
    if outcome.status is EpisodeStatus.VALID:
        return True
    has_answer = outcome.status in _FAILED_ANSWERS and outcome.tokens is not None
    return has_answer and scorer.name in _SCORE_ANY_ANSWER


@dataclass
class CaseScores:
    """What one scorer made of the replays of one case."""

    given: list[float] = field(default_factory=list)
    # The worst score, once for each episode that failed.
    as_worst: list[float] = field(default_factory=list)
    left_out: int = 0
    scorer_failures: int = 0
    # Every episode that should have had a score and has none, whoever is to blame.
    missing: int = 0

    @property
    def counted(self) -> list[float]:
        return self.given + self.as_worst


def case_scores(group: Group, scorer: Scorer) -> CaseScores:
    found, failed, unscored, has_answer = CaseScores(), 0, 0, False
    if scorer.tasks and group.task not in scorer.tasks:
        return found
    for outcome in filter(None, group.replays):
        scores = scores_of(outcome)
        if (score := scores.get(scorer.name)) is not None:
            found.given.append(score)
        elif scorer.name in scores:
            found.scorer_failures += 1
        elif _was_passed_over(outcome, scorer):
            has_answer = True
        else:
            failed += failed_by_itself(outcome)
            unscored += 1
    if has_answer and not found.given and not found.scorer_failures:
        # The scorer has nothing to say about this case, as when it has no ground truth.
        return found
    found.missing = unscored + found.scorer_failures
    scale = scale_of(scorer)
    if isfinite(worst := scale.lowest if scorer.higher_is_better else scale.highest):
        found.as_worst = [worst] * failed
    else:
        found.left_out = failed
    return found


class ScoreTally:
    """An observer."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self._scorers = scorers
        self._samples: defaultdict[str, Counter[tuple[str, float]]] = defaultdict(Counter)
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._passes = {each.name: PassTally(each) for each in scorers}
        self._episodes = 0

    def __call__(self, group: Group) -> None:
        self.add(group)

    def add(self, group: Group) -> dict[str, CaseScores]:
        self._episodes += len(group.replays) - group.replays.count(None)
        by_scorer = {scorer.name: case_scores(group, scorer) for scorer in self._scorers}
        for name, scores in by_scorer.items():
            counts = self._counts[name]
            counts["scored"] += len(scores.given)
            counts["scorer_failures"] += scores.scorer_failures
            counts["as_worst"] += len(scores.as_worst)
            counts["left_out"] += scores.left_out
            if counted := scores.counted:
                self._samples[name][group.task, fmean(counted)] += 1
                self._passes[name].add(group.task, counted)
        return by_scorer

    def summaries(self) -> dict[str, ScoreSummary]:
        return {scorer.name: self._summary(scorer) for scorer in self._scorers}

    def _summary(self, scorer: Scorer) -> ScoreSummary:
        sample, counts = self._samples.get(scorer.name), self._counts[scorer.name]
        pass_k, pass_k_cases = self._passes[scorer.name].result()
        return ScoreSummary(
            version=scorer.version,
            higher_is_better=scorer.higher_is_better,
            mean=mean_interval(sample, scale_of(scorer)) if sample else None,
            episodes=self._episodes,
            scored=counts["scored"],
            scorer_failures=counts["scorer_failures"],
            failed_as_worst=counts["as_worst"],
            failed_left_out=counts["left_out"],
            pass_k=pass_k,
            pass_k_cases=pass_k_cases,
        )


def unscored(summary: ScoreSummary) -> list[str]:
    """What became of the episodes that should have had a score."""
    counts = {
        "scorer failed on {}": summary.scorer_failures,
        "{} failed, counted as the worst score": summary.failed_as_worst,
        "{} failed, left out as the scorer declares no worst score": summary.failed_left_out,
    }
    return [text.format(count) for text, count in counts.items() if count]


def described_pass_k(summary: ScoreSummary) -> str | None:
    """The first few and the last. Any that is over fewer cases than pass^1 says so."""
    if not (summary.pass_k and summary.pass_k_cases):
        return None
    values, cases = summary.pass_k, summary.pass_k_cases
    return ", ".join(
        f"pass^{n + 1} {values[n]:.3f}"
        + (f" ({cases[n]:,} of {cases[0]:,} cases)" if cases[n] < cases[0] else "")
        for n in sorted({*range(min(len(values), _MOST_DESCRIBED_K)), len(values) - 1})
    )


def described(summary: ScoreSummary) -> str:
    mean = summary.mean
    text = (
        "unavailable" if mean is None else f"{mean.point:.3f} ({mean.low:.3f} to {mean.high:.3f})"
    )
    scored = f"{summary.scored}/{summary.episodes} episodes scored"
    return ", ".join([text, scored, *unscored(summary)])
