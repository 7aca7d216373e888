"""Applies scorers to the transcripts of sealed runs. The agent is never called."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

import msgspec
from msgspec.structs import astuple, replace

from dfah._grading.played import Episode, PlayedRun
from dfah._pages.text import is_value
from dfah_coordinator.planning.settings import RunSettings
from dfah_protocol.canonical import bytes_hash, to_plain
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Controls, Scorer
from dfah_protocol.formats.rescoring import RESCORING_FORMAT, RescoredAttempt, Rescoring
from dfah_protocol.formats.transcript import Transcript
from dfah_protocol.money import cost_micros, format_usd
from dfah_protocol.recording import without_recording
from dfah_protocol.records.suite import Case, Suite, is_free_text, value_type
from dfah_protocol.redaction import REDACTED, mask, redact
from dfah_protocol.scores import UNPRICED_JUDGE, Scores
from dfah_protocol.states import EpisodeStatus
from dfah_protocol.waiting import SYSTEM, task_group
from dfah_protocol.wording import counted
from dfah_storage.rescorings import add_rescoring, read_rescorings
from dfah_worker.answers.reasoning import without_reasoning
from dfah_worker.answers.values import value_decision
from dfah_worker.scoring import applying
from dfah_worker.scoring.judge import JudgeFee, judge_among
from dfah_worker.scoring.scorers import Answer
from dfah_worker.tools.exchanges import ToolExchange


class Rescored(NamedTuple):
    run: PlayedRun
    key: str
    record: Rescoring


class _Budget:
    """Reserves before each call of the judge, as a run does before each episode."""

    def __init__(self, controls: Controls) -> None:
        self._cap, self.reservation = controls.budget_micros, controls.reservation_micros
        self.spent = self._reserved = 0
        # Why no more is paid for.
        self.stop: str | None = None
        self._settled = asyncio.Condition()

    def _has_room(self) -> bool:
        return self._cap is None or self.spent + self._reserved + self.reservation <= self._cap

    @asynccontextmanager
    async def reserving(self) -> AsyncIterator[bool]:
        async with self._settled:
            await self._settled.wait_for(lambda: self._has_room() or not self._reserved)
            if not self._has_room():
                self.stop = self.stop or "the budget ran out; the same command judges the rest"
            reserved = 0 if self.stop else self.reservation
            self._reserved += reserved
        try:
            yield self.stop is None
        finally:
            self._reserved -= reserved
            async with self._settled:
                self._settled.notify_all()

    def charge(self, usd: float | None) -> int:
        self.spent += (micros := self.reservation if usd is None else cost_micros(usd))
        if self._cap is not None and micros > self.reservation:
            self.stop = f"the judge cost {format_usd(micros)} once; raise --max-episode-cost-usd"
        return micros


class _Progress:
    """Of one run."""

    def __init__(self, run: PlayedRun, earlier: dict[str, Rescoring]) -> None:
        self.run, self.earlier = run, earlier
        self.attempts: list[RescoredAttempt] = []
        self.charged_micros = 0
        # The judge's scores in earlier records, by the hash of what it was shown.
        self.judged: dict[str | None, Scores] = {}


class Rescorer:
    def __init__(self, suite: Suite, settings: RunSettings, concurrency: int) -> None:
        self._suite = suite
        self._cases = {case.effective_case_id: without_recording(case) for case in suite.cases}
        self._settings = settings
        self._pins = settings.design.scorers
        self._judge_pins = judge.pins if (judge := judge_among(self._pins)) else ()
        self._concurrency = concurrency
        self._budget = _Budget(settings.controls)
        self._troubles: Counter[str] = Counter()
        self._first_errors: dict[str, str] = {}

    @property
    def charged_micros(self) -> int:
        return self._budget.spent

    def warnings(self) -> Iterator[str]:
        if self._budget.stop:
            yield self._budget.stop
        for trouble, count in self._troubles.items():
            yield f"in {counted(count, 'episode')}, {trouble}"
        for name, error in self._first_errors.items():
            yield f"the scorer {name} first failed with {error}"

    async def rescore(self, runs: Sequence[PlayedRun], stop: asyncio.Event) -> list[Rescored]:
        """Once `stop` is set, the judge is asked no more, and what was paid for is kept."""
        progress = [await self._checked(run) for run in runs]
        # Case by case, so that a short budget covers the same cases of every variant.
        work = [(each, e) for each in progress for e in each.run.episodes() if e.was_answered]
        queue = iter(sorted(work, key=lambda pair: pair[1].outcome.episode))

        async def take_work() -> None:
            for each, episode in queue:
                if stop.is_set():
                    self._budget.stop = "it was interrupted; the same command judges the rest"
                each.attempts.append(await self._score(each, episode))

        async with task_group() as tasks:
            for _ in range(min(self._concurrency, len(work))):
                tasks.start_soon(take_work)
        return [await self._store(each) for each in progress]

    async def _checked(self, run: PlayedRun) -> _Progress:
        """Finds every flaw before the judge is paid."""
        run.require_transcripts()
        if run.reading.stop is None:
            raise ConfigurationError(f"{run.store.url} is not sealed; finish or cancel it first")
        transcripts = 0
        for episode in run.episodes():
            if (case := self._cases.get(case_id := episode.item.case_id)) is None:
                raise ConfigurationError(f"the suite has no case {case_id!r}; give the run's own")
            _require_same_kind(case, episode)
            if episode.was_answered and (found := await run.transcript(episode)):
                transcripts += 1
                asked = redact(to_plain([case.turns or case.input, case.history]))
                if asked != [found.input, list(found.history)]:
                    raise ConfigurationError(
                        f"the agent was asked something else in case {case_id!r} than the suite "
                        "now says; only the ground truth may be corrected"
                    )
        if not transcripts and any(episode.was_answered for episode in run.episodes()):
            raise ConfigurationError(f"the transcripts of {run.store.url} are gone; restore them")
        progress = _Progress(run, await read_rescorings(run.store))
        names = {pin.name for pin in self._judge_pins}
        for record in progress.earlier.values():
            for each in record.attempts if set(self._judge_pins) <= set(record.scorers) else ():
                scores = {name: score for name, score in each.scores.items() if name in names}
                if scores and None not in scores.values():
                    progress.judged[each.content_sha256] = scores
        return progress

    async def _score(self, progress: _Progress, episode: Episode) -> RescoredAttempt:
        attempt, case = episode.outcome.attempt, self._cases[episode.item.case_id]
        if (transcript := await progress.run.transcript(episode)) is None:
            self._troubles["the transcript is missing, which counts as a scorer's failure"] += 1
            return RescoredAttempt(*attempt, None, dict.fromkeys(pin.name for pin in self._pins))
        content = msgspec.json.encode([transcript, to_plain(case.metadata)], order="sorted")
        if REDACTED.encode() in content:
            self._troubles["the transcript hides a credential, which may change a score"] += 1
        answer = self._answer(progress.run, episode, case, transcript)
        judged = progress.judged.get(sha256 := bytes_hash(content), {})
        own = applying.own_pins(self._pins, case.task)
        own = [pin for pin in own if not (judged and pin in self._judge_pins)]
        results = dict(await applying.built_in_scores(self._pins, answer))
        fee = JudgeFee(self._settings.judge_price)
        if judge_among(own):
            async with self._budget.reserving() as fee.is_affordable:
                results |= await _in_time(own, answer, fee)
                progress.charged_micros += self._budget.charge(fee.usd)
        elif own:
            results |= await _in_time(own, answer, fee)
        for name, error in results.items():
            if isinstance(error, BaseException) and fee.is_affordable:
                self._first_errors.setdefault(name, mask(f"{type(error).__name__}: {error}")[:300])
        doubts = applying.doubts_of(results) + (UNPRICED_JUDGE,) * (fee.usd is None)
        return RescoredAttempt(*attempt, sha256, applying.stored_scores(results) | judged, doubts)

    def _answer(self, run: PlayedRun, episode: Episode, case: Case, found: Transcript) -> Answer:
        outcome, text, calls = episode.outcome, found.output_text or "", found.tool_calls
        kind = value_type(case)
        was_read = outcome.decision or outcome.error_kind == "parse_failure"
        if kind and was_read and value_decision(text, kind) != outcome.decision:
            self._troubles["the transcript gives another value than the one sealed"] += 1
        is_observed = calls is not None or not outcome.tool_names
        exchanges = tuple(ToolExchange(*astuple(call)) for call in calls or ())
        return Answer(
            case=case,
            text=without_reasoning(text),
            decision=outcome.decision,
            tool_calls=exchanges if is_observed else None,
            tool_names=outcome.tool_names,
            labels=run.reading.plan.manifest.decision_ontology,
            turn_texts=tuple(turn.output_text for turn in found.turns),
        )

    async def _store(self, progress: _Progress) -> Rescored:
        run = progress.run
        record = Rescoring(
            format=RESCORING_FORMAT,
            at_us=SYSTEM.now_us(),
            root_sha256=run.reading.report.episode_artifact_root_sha256,
            fixture_hash=self._suite.fixture_hash,
            scorers=self._pins,
            charged_micros=progress.charged_micros,
            attempts=tuple(sorted(progress.attempts, key=lambda each: each.episode)),
        )
        if progress.earlier and not record.charged_micros:
            key, last = [*progress.earlier.items()][-1]
            if replace(last, at_us=record.at_us, charged_micros=0) == record:
                return Rescored(run, key, last)
        return Rescored(run, await add_rescoring(run.store, record), record)


def _require_same_kind(case: Case, episode: Episode) -> None:
    """The sealed task and decision are what is scored and counted, whatever the suite now says."""
    decision, change = episode.outcome.decision, None
    if case.task != episode.task:
        change = f"in the task {episode.task!r}"
    elif is_free_text(case):
        return
    elif decision is None and episode.outcome.status is EpisodeStatus.VALID:
        change = "as free text"
    elif decision is not None and is_value(decision) != bool(value_type(case)):
        change = "with another answer_type"
    if change:
        raise ConfigurationError(
            f"case {episode.item.case_id!r} was played {change}; restore that in the suite, "
            "since only the ground truth may be corrected"
        )


async def _in_time(pins: Sequence[Scorer], answer: Answer, fee: JudgeFee) -> applying.ScoreResults:
    expired = asyncio.ensure_future(asyncio.sleep(applying.LONGEST_SCORING_S))
    try:
        return await applying.own_scores(pins, answer, fee, expired)
    finally:
        expired.cancel()
