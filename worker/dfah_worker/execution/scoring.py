"""What follows an episode while its content is still at hand: scores, and a transcript."""

import asyncio
import traceback
from collections.abc import Sequence
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import replace as replace_fields
from math import isfinite
from typing import Any, NamedTuple

from msgspec.structs import replace

from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.log import log
from dfah_protocol.recording import without_recording, without_truth
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.records.suite import is_conversation, is_free_text, value_type
from dfah_protocol.scores import Scores
from dfah_protocol.states import EpisodeStatus
from dfah_worker.agents.conversation import PlayedTurn
from dfah_worker.agents.results import DetailedResult
from dfah_worker.answers.reasoning import without_reasoning
from dfah_worker.execution.deadlines import Deadline, Stalls, current_deadline
from dfah_worker.execution.jobs import Finish, Job
from dfah_worker.execution.transcripts import transcript_of
from dfah_worker.scoring.scorers import BUILT_IN, Answer, DoubtfulScore, loaded
from dfah_worker.threads import in_thread, is_async
from dfah_worker.tools.exchanges import ToolExchange

_LONGEST_SCORING_S = 300.0
# Less than the grace after a timeout, in which an episode's result must have arrived.
_SHORTEST_SCORING_S = 0.5
_LARGEST_SCORE = 1e15
_Attempt = float | DoubtfulScore | BaseException | None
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
                extras = await self._scored(job, outcome, extras, answer)
            finish(job, replace(outcome, extras=extras))

        self._under_way.add(task := asyncio.create_task(score_and_finish()))
        task.add_done_callback(self._under_way.discard)

    def abort(self) -> None:
        for task in self._under_way:
            task.cancel()

    async def _scored(self, job: Job, outcome: Outcome, extras: Extras, answer: Answer) -> Extras:
        pins = job.setup.design.scorers
        built_in = {pin.name: await _score(pin, answer) for pin in pins if pin.name in BUILT_IN}
        scores = self._settled(job, built_in)
        doubts = tuple(each.doubt for each in built_in.values() if isinstance(each, DoubtfulScore))
        extras = replace(extras, score_doubts=extras.score_doubts + doubts)
        if own := [pin for pin in pins if pin.name not in BUILT_IN]:
            if keep := before_scoring.get():
                so_far = scores | dict.fromkeys(pin.name for pin in own)
                keep(job, replace(outcome, extras=replace(extras, scores=so_far)))
            scores |= self._settled(job, await self._in_time(job, outcome, own, answer))
        return replace(extras, scores=scores or None)

    async def _in_time(
        self, job: Job, outcome: Outcome, pins: Sequence[Scorer], answer: Answer
    ) -> dict[str, _Attempt]:
        timeout_s = job.setup.design.episode_timeout_s
        left_s = _LONGEST_SCORING_S if timeout_s is None else timeout_s - outcome.latency_us / 1e6
        expired = asyncio.get_running_loop().create_future()
        deadline = Deadline(
            self._stalls, max(left_s, _SHORTEST_SCORING_S), lambda: expired.set_result(None)
        )
        # The tasks inherit it, so the watchdog can interrupt an `async def` that blocks the loop.
        current_deadline.set(deadline)
        tasks = {pin.name: asyncio.create_task(_score(pin, answer)) for pin in pins}
        try:
            all_done = asyncio.gather(*tasks.values(), return_exceptions=True)
            await asyncio.wait([all_done, expired], return_when=asyncio.FIRST_COMPLETED)
        finally:
            deadline.cancel()
            for task in tasks.values():
                task.cancel()
        late = TimeoutError("the episode's time ran out")
        return {name: task.result() if task.done() else late for name, task in tasks.items()}

    def _settled(self, job: Job, attempts: dict[str, _Attempt]) -> Scores:
        scores: Scores = {}
        for name, score in attempts.items():
            if isinstance(score, BaseException):
                self._note(job, name, score)
                scores[name] = None
            elif score is not None:
                scores[name] = score.score if isinstance(score, DoubtfulScore) else score
        return scores

    def _note(self, job: Job, scorer: str, error: BaseException) -> None:
        if (cause := (job.setup.run_id, scorer, type(error).__name__)) not in self._logged:
            self._logged.add(cause)
            text = "".join(traceback.format_exception(error)).rstrip()
            log.warning("scorer_failed", run=job.setup.run_name, scorer=scorer, exception=text)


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


async def _score(pin: Scorer, answer: Answer) -> _Attempt:
    try:
        function = loaded(pin).function
        if pin.name in BUILT_IN:
            score = function(answer)
            return score if isinstance(score, DoubtfulScore) else _as_score(score, pin)
        # A copy of its own, so that it cannot change what the next scorer sees.
        own = replace_fields(answer, tool_calls=deepcopy(answer.tool_calls))
        score = await (function(own) if is_async(function) else in_thread(function, own))
        return _as_score(score, pin)
    except GeneratorExit:
        raise
    except BaseException as error:  # Even sys.exit() in a scorer costs only its score.
        return error


def _as_score(value: Any, pin: Scorer) -> float | None:
    if value is None:
        return None
    if isinstance(value, (str, bytes)) or not hasattr(value, "__float__"):
        raise TypeError(f"a scorer returns a number or None, not {type(value).__name__}")
    if not isfinite(score := float(value)) or abs(score) > _LARGEST_SCORE:
        raise ValueError(f"a score must be finite, and at most {_LARGEST_SCORE:g}")
    if pin.lowest is not None and score < pin.lowest:
        raise ValueError(f"the score {score:g} is below {pin.name}.lowest, which is {pin.lowest:g}")
    if pin.highest is not None and score > pin.highest:
        raise ValueError(
            f"the score {score:g} is above {pin.name}.highest, which is {pin.highest:g}"
        )
    return score
