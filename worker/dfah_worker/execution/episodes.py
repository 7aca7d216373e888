"""Plays episodes in this process, each under its timeout."""

import asyncio
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from dfah_protocol.canonical import bytes_hash
from dfah_protocol.errors import AgentContractError
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.recording import Recording
from dfah_protocol.log import log
from dfah_protocol.recording import recording_of, without_recording
from dfah_protocol.records.episode import AgentResult, episode_id
from dfah_protocol.waiting import SYSTEM, Sources
from dfah_tracing.replays import current_run
from dfah_worker.agents.cost_limit import cost_limit_for
from dfah_worker.agents.interface import RunContext
from dfah_worker.deadlines import Deadline, Stalls, current_deadline
from dfah_worker.execution import classify
from dfah_worker.execution.call_facts import with_call_facts
from dfah_worker.execution.conversations import conversation_for, play
from dfah_worker.execution.failures import FailureLog
from dfah_worker.execution.jobs import Finish, Job
from dfah_worker.execution.read_only import run_if_read_only
from dfah_worker.execution.scoring import Content, ScoringTasks, as_shown
from dfah_worker.state.current import CurrentEpisode, playing
from dfah_worker.tools.call_limit import CallLimit
from dfah_worker.tools.injected_faults import InjectedFaults
from dfah_worker.tools.recorded_tool import run_with_lookup
from dfah_worker.tools.recording_lookup import RecordingLookup
from dfah_worker.tools.spans import current_tool_spans
from dfah_worker.tools.watched import WatchedCalls, current_watch

if TYPE_CHECKING:
    from dfah_worker.agents.message_log import MessageLog

# The highest budget. Far above it, the sums of a report overflow.
_HIGHEST_COST_USD = 1e9


def context_for(job: Job, limit: CallLimit) -> RunContext:
    setup, case_id = job.setup, job.case.effective_case_id
    session = None
    if setup.served.tools is not None:
        session = setup.served.tools.session(
            id_prefix=episode_id(setup.manifest.hash, case_id, job.replay_index),
            capture_arguments=setup.design.capture_tool_arguments,
            otel=current_tool_spans.get() is not None,
        )
        session.follow(setup.design.ignore_arguments, limit)
    # Scoped by run and attempt, so that a provider never answers one replay from another.
    scope = f"{setup.run_id}/{job.attempt.episode}/{job.attempt.number}"
    key = bytes_hash(scope.encode())
    return RunContext(
        manifest_hash=setup.manifest.hash,
        case_id=case_id,
        replay_index=job.replay_index,
        seed=setup.design.seed,
        idempotency_key=key,
        tools=session,
        decisions=setup.manifest.decision_ontology,
        _call_limit=limit,
        _cost_limit=cost_limit_for(setup.price, job.reservation_micros),
        _conversation=conversation_for(job.case, key),
        _messages=_message_log() if setup.design.transcripts else None,
    )


def _message_log() -> "MessageLog":
    from dfah_worker.agents.message_log import MessageLog  # The readers are slow to import.

    return MessageLog()


class InProcessRunner:
    """Each episode is a bare task, outside any task group: one that ignores its cancellation
    must be left behind at its timeout, not waited for.
    """

    def __init__(self, sources: Sources = SYSTEM, stalls: Stalls | None = None) -> None:
        self.sources = sources
        self.stalls = stalls or Stalls()
        self.failures = FailureLog()
        self.scoring = ScoringTasks(self.stalls)
        self.playing: set[_Episode] = set()

    def start(self, job: Job, finish: Finish) -> None:
        self.playing.add(_Episode(self, job, finish))

    def abort(self) -> None:
        for episode in list(self.playing):
            episode.abandon()
        self.scoring.abort()


class _Episode:
    def __init__(self, runner: InProcessRunner, job: Job, finish: Finish) -> None:
        self._runner = runner
        self._job = job
        self._finish = finish
        self._limit = CallLimit(job.setup.design.max_tool_calls, self._on_limit)
        self._context = context_for(job, self._limit)
        design, session = job.setup.design, self._context.tools
        self._needs_content = bool(design.scorers or design.transcripts)
        self._exchanges = session.keep_content() if session and self._needs_content else None
        self._watched = WatchedCalls() if job.setup.abilities.is_observed else None
        faults = design.tool_faults
        self._faults = InjectedFaults(faults, job.case.effective_case_id) if faults else None
        self._loop = asyncio.get_running_loop()
        self._deadline: Deadline | None = None
        self._is_over = False
        self._task = self._loop.create_task(self._play())

    async def _play(self) -> None:
        job, timeout_s = as_shown(self._job), self._job.setup.design.episode_timeout_s
        self._started_us = self._runner.sources.now_us()
        self._started = self._loop.time()
        if timeout_s is not None:
            self._deadline = Deadline(self._runner.stalls, timeout_s, self._time_out)
            current_deadline.set(self._deadline)
        playing.set(job.episode or CurrentEpisode(job.case, job.replay_index))
        if self._watched is not None:
            current_watch.set(self._watched)
        result, error = None, None
        try:
            _enter_replay(job.setup.run_id)
            if (recording := recording_of(job.case)) is None:
                result = await play(job.setup, job.case, self._context)
            else:
                result = await _run_with_recording(job, self._context, recording, self._faults)
        except GeneratorExit:
            raise
        except BaseException as raised:  # Even sys.exit() in an agent ends only its episode.
            error = raised
        if self._is_over:
            return
        if self._deadline is not None and self._deadline.remaining_s() <= 0:
            # It held the event loop, so the timer had no chance to fire.
            error = self._timeout_error()
        self._conclude(result, error)

    def _timeout_error(self) -> TimeoutError:
        return TimeoutError(f"no answer within {self._job.setup.design.episode_timeout_s:g} s")

    def _time_out(self) -> None:
        self._cut_short(self._timeout_error())

    def _on_limit(self, reached: BaseException) -> None:
        if asyncio._get_running_loop() is self._loop:
            self._cut_short(reached)
        elif not self._is_over:
            self._loop.call_soon_threadsafe(self._cut_short, reached)

    def _cut_short(self, error: BaseException) -> None:
        if not self._is_over:
            self._conclude(None, error)
            self._task.cancel()

    def abandon(self) -> None:
        self._end()
        self._task.cancel()

    def _end(self) -> None:
        self._is_over = True
        self._runner.playing.discard(self)
        self._limit.detach()
        if self._deadline is not None:
            self._deadline.cancel()
        if self._context.tools is not None:
            self._context.tools.close()

    def _conclude(self, result: object, error: BaseException | None) -> None:
        self._end()
        session, conversation = self._context.tools, self._context._conversation
        cost_limit = self._context._cost_limit
        ended = classify.EndedAttempt(
            self._job,
            self._started_us,
            int((self._loop.time() - self._started) * 1e6),
            None if session is None else session.calls,
            max((each.spent_usd for each in (conversation, cost_limit) if each), default=0.0),
        )
        outcome, error = _classify(ended, result, error)
        injected = self._faults.count if self._faults else 0
        outcome = with_call_facts(outcome, self._job, result, session, self._watched, injected)
        if outcome.error_kind is not None:
            self._runner.failures.note(self._job, outcome, error)
        if self._needs_content:
            turns = conversation.played if conversation else ()
            content = Content(result, self._exchanges, turns, _messages_of(self._context))
            self._runner.scoring.start(self._job, outcome, content, self._finish)
        else:
            self._finish(self._job, outcome)


def _messages_of(context: RunContext) -> list[Any] | None:
    try:
        return None if context._messages is None else context._messages.messages()
    except Exception as error:  # An episode must end, whatever the agent handed over.
        log.warning("messages_lost", case=context.case_id, cause=type(error).__name__)
        return None


def _classify(
    ended: classify.EndedAttempt, result: object, error: BaseException | None
) -> tuple[Outcome, BaseException | None]:
    try:
        if error is not None:
            return classify.raised(ended, error), error
        outcome, error = classify.returned(ended, result)
        if outcome.cost_usd > _HIGHEST_COST_USD:
            error = AgentContractError(
                f"one episode cannot cost ${outcome.cost_usd:g}; check its cost_usd and its usage"
            )
            return classify.raised(ended, error), error
        return outcome, error
    except Exception as cause:  # An episode must end, whatever the agent handed over.
        breach = AgentContractError("the agent's result cannot be recorded")
        breach.__cause__ = cause
        return classify.raised(ended._replace(calls=None), breach), breach


def _enter_replay(run_id: str) -> None:
    """Mark the spans that this task causes, whoever emits them."""
    current_run.set(run_id)
    # Without the SDK nobody records spans, and it is not worth importing.
    if "opentelemetry.sdk.trace" in sys.modules:
        from dfah_tracing.capture import listen_to_global_provider

        listen_to_global_provider()


async def _run_with_recording(
    job: Job, context: RunContext, recording: Recording, faults: InjectedFaults | None
) -> AgentResult:
    setup = job.setup
    run_agent = partial(play, setup, without_recording(job.case), context)
    if setup.abilities.runs_tools_elsewhere:
        return await run_if_read_only(run_agent, recording, setup.tool_specs, setup.served.agent)
    lookup = RecordingLookup(recording, setup.design.ignore_arguments, faults)
    lookup.local_functions = setup.served.agent.local_functions
    return await run_with_lookup(run_agent, lookup, context.tools, setup.tool_specs)
