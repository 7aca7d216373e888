"""What follows an episode while its content is still at hand: scores, and a transcript."""

import asyncio
import traceback
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace as replace_fields
from typing import Any, NamedTuple

from msgspec.structs import replace

from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.log import log
from dfah_protocol.money import cost_micros, to_usd
from dfah_protocol.recording import without_recording, without_truth
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.records.suite import is_conversation, is_free_text, value_type
from dfah_protocol.scores import UNPRICED_JUDGE, Scores
from dfah_protocol.states import EpisodeStatus
from dfah_worker.agents.conversation import PlayedTurn
from dfah_worker.agents.results import DetailedResult
from dfah_worker.answers.reasoning import without_reasoning
from dfah_worker.deadlines import Deadline, Stalls, current_deadline
from dfah_worker.execution.jobs import Finish, Job
from dfah_worker.execution.transcripts import transcript_of
from dfah_worker.scoring.applying import (
    LONGEST_SCORING_S,
    ScoreResults,
    built_in_scores,
    doubts_of,
    own_pins,
    own_scores,
    stored_scores,
)
from dfah_worker.scoring.judge import JudgeFee, judge_among
from dfah_worker.scoring.scorers import Answer
from dfah_worker.tools.exchanges import ToolExchange

# Less than the grace after a timeout, in which an episode's result must have arrived.
_SHORTEST_SCORING_S = 0.5
# In a child process: where to send an outcome first, in case a scorer then ends the process.
before_scoring: ContextVar[Finish | None] = ContextVar("dfah_before_scoring", default=None)


class Content(NamedTuple):
    """What an episode said and did."""

    result: object
    # Those of its tool session, if it has one.
    exchanges: Sequence[ToolExchange] | None
    turns: Sequence[PlayedTurn]
    # What its model was sent and answered, where the run keeps transcripts and that was seen.
    messages: list[Any] | None


def as_shown(job: Job) -> Job:
    """The job as its agent may see it."""
    # With no scorer and no answer type, `expected` may be a key that the agent itself relies on.
    case = job.case
    if job.setup.design.scorers or value_type(case) or is_conversation(case) or is_free_text(case):
        return replace_fields(job, case=without_truth(case))
    return job


class ScoringTasks:
    """Like episodes, scorers run as bare tasks, so that one which hangs can be left behind."""

    def __init__(self, stalls: Stalls) -> None:
        self._stalls = stalls
        self._under_way: set[asyncio.Task[None]] = set()
        self._logged: set[tuple[str, str, str]] = set()

    def start(self, job: Job, outcome: Outcome, content: Content, finish: Finish) -> None:
        result, exchanges, turns, messages = content
        answered = result if isinstance(result, AgentResult) else None
        if exchanges is None and isinstance(result, DetailedResult):
            exchanges = result.exchanges

        async def score_and_finish() -> None:
            extras = outcome.extras or Extras()
            if job.setup.design.transcripts:
                transcript = transcript_of(job, outcome, answered, exchanges, turns, messages)
                extras = replace(extras, transcript=transcript)
            if answered and outcome.status is not EpisodeStatus.CONTRACT_ERROR:
                answer = _answer(job, outcome, answered, exchanges)
                answer = replace_fields(answer, turn_texts=tuple(turn.answer for turn in turns))
                finish(job, await self._scored(job, replace(outcome, extras=extras), answer))
            else:
                finish(job, replace(outcome, extras=extras))

        self._under_way.add(task := asyncio.create_task(score_and_finish()))
        task.add_done_callback(self._under_way.discard)

    def abort(self) -> None:
        for task in self._under_way:
            task.cancel()

    async def _scored(self, job: Job, outcome: Outcome, answer: Answer) -> Outcome:
        pins = job.setup.design.scorers
        outcome = self._with_scores(job, outcome, await built_in_scores(pins, answer))
        if not (own := own_pins(pins, job.case.task)):
            return outcome
        is_spent = outcome.cost_known and 0 < job.reservation_micros <= cost_micros(
            outcome.cost_usd
        )
        fee = JudgeFee(job.setup.judge_price, is_affordable=not is_spent)
        if keep := before_scoring.get():
            failed = _with(outcome, dict.fromkeys(pin.name for pin in own))
            keep(job, _charged(job, failed, None) if judge_among(own) else failed)
        outcome = self._with_scores(job, outcome, await self._in_time(job, outcome, answer, fee))
        return _charged(job, outcome, fee.usd)

    async def _in_time(
        self, job: Job, outcome: Outcome, answer: Answer, fee: JudgeFee
    ) -> ScoreResults:
        timeout_s = job.setup.design.episode_timeout_s
        left_s = LONGEST_SCORING_S if timeout_s is None else timeout_s - outcome.latency_us / 1e6
        expired = asyncio.get_running_loop().create_future()
        deadline = Deadline(
            self._stalls, max(left_s, _SHORTEST_SCORING_S), lambda: expired.set_result(None)
        )
        # The tasks inherit it, so the watchdog can interrupt an `async def` that blocks the loop.
        current_deadline.set(deadline)
        try:
            return await own_scores(job.setup.design.scorers, answer, fee, expired)
        finally:
            deadline.cancel()

    def _with_scores(self, job: Job, outcome: Outcome, results: ScoreResults) -> Outcome:
        for name, score in results.items():
            if isinstance(score, BaseException):
                self._note(job, name, score)
        return _with(outcome, stored_scores(results), doubts_of(results))

    def _note(self, job: Job, scorer: str, error: BaseException) -> None:
        if (cause := (job.setup.run_id, scorer, type(error).__name__)) not in self._logged:
            self._logged.add(cause)
            text = "".join(traceback.format_exception(error)).rstrip()
            log.warning("scorer_failed", run=job.setup.run_name, scorer=scorer, exception=text)


def _with(outcome: Outcome, scores: Scores, doubts: tuple[str, ...] = ()) -> Outcome:
    extras = outcome.extras or Extras()
    scores, doubts = (extras.scores or {}) | scores, extras.score_doubts + doubts
    return replace(outcome, extras=replace(extras, scores=scores or None, score_doubts=doubts))


def _charged(job: Job, outcome: Outcome, judge_usd: float | None) -> Outcome:
    """The agent and the judge share the reservation, which is charged if either cost is unknown."""
    if judge_usd == 0:
        return outcome
    own_usd = outcome.cost_usd
    if judge_usd is None:
        outcome = _with(outcome, {}, (UNPRICED_JUDGE,))
        total_usd = max(own_usd, to_usd(job.reservation_micros))
    else:
        total_usd = own_usd + judge_usd if outcome.cost_known else max(own_usd, judge_usd)
    extras = replace(outcome.extras or Extras(), agent_cost_usd=own_usd)
    return replace(outcome, cost_usd=total_usd, extras=extras)


def _answer(
    job: Job, outcome: Outcome, result: AgentResult, exchanges: Sequence[ToolExchange] | None
) -> Answer:
    if exchanges is None and not outcome.tool_names:
        exchanges = ()
    return Answer(
        case=without_recording(job.case),
        text=without_reasoning(result.output_text),
        decision=outcome.decision,
        tool_calls=None if exchanges is None else tuple(exchanges),
        tool_names=outcome.tool_names,
        labels=job.setup.manifest.decision_ontology,
    )
