"""Runs a study: records its snapshot if it needs one, and then replays every variant."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.planning.prepare import prepare_run, with_tools
from dfah_coordinator.planning.settings import divided_among
from dfah_coordinator.runs.ledger import AttemptState
from dfah_coordinator.runs.reuse import reuse_warning
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.studies.outlines import keep_outline
from dfah_coordinator.studies.runtime import StudyRuntime
from dfah_coordinator.studies.scheduler import RoundScheduler
from dfah_coordinator.studies.snapshot_store import keep_snapshot, kept_snapshot
from dfah_coordinator.studies.snapshots import snapshot_of, with_snapshot
from dfah_coordinator.studies.study import SnapshotSettings, Study, Variant
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.journal import Stop
from dfah_protocol.formats.plan import Design
from dfah_protocol.formats.recording import Recording
from dfah_protocol.formats.snapshot import Snapshot
from dfah_protocol.formats.study import OUTLINE_FORMAT, Member, StudyOutline
from dfah_protocol.log import log
from dfah_protocol.money import format_usd
from dfah_protocol.plan import Plan, PreparedRun
from dfah_protocol.queue import Queue
from dfah_protocol.recording import read_only_refusal, without_truth
from dfah_protocol.records.suite import Suite
from dfah_protocol.waiting import task_group
from dfah_storage import keys
from dfah_storage.locations import split_run

# The fewest that a run may have. A second replay also meets calls that the first did not make.
_SNAPSHOT_REPLAYS = 2


class StudyInterrupted(Exception):
    """It was asked to stop, and did so without loss."""


@dataclass
class StudyRuns:
    """The runs of a study so far. Those of the variants are in the order of the file."""

    snapshot_runs: list[RunView] = field(default_factory=list)
    runs: list[RunView] = field(default_factory=list)
    # For each variant, a warning if an earlier command had played all of its episodes.
    reused: list[str | None] = field(default_factory=list)

    @property
    def spent_micros(self) -> int:
        return sum(view.ledger.spent_micros for view in self.snapshot_runs + self.runs)


def _run_name(study: Study, variant: Variant, prefix: str = "") -> str:
    return f"{study.slug}.{prefix}{variant.slug}"


def outline_of(study: Study, so_far: StudyRuns) -> StudyOutline:
    return StudyOutline(
        OUTLINE_FORMAT,
        study.name,
        study.baseline,
        tuple(Member(_run_name(study, each), each.name) for each in study.variants),
        study.budget_usd,
        tuple(Member(split_run(view.run.url)[1]) for view in so_far.snapshot_runs),
    )


class StudyRunner:
    def __init__(
        self,
        study: Study,
        runtime: StudyRuntime,
        while_waiting: Callable[[RunView], Awaitable[None]],
    ) -> None:
        self._study = study
        self._runtime = runtime
        self._while_waiting = while_waiting
        self._budget_micros = study.settings.controls.budget_micros
        self.so_far = StudyRuns()

    async def run(self, stop: asyncio.Event) -> None:
        """Raises StudyInterrupted if `stop` is set before every run is sealed."""
        study, design = self._study, self._study.settings.design
        # Every plan is frozen before anything is paid for, so that a flaw in one costs nothing.
        runs = self._prepare(study.variants, design, study.suite)
        if study.snapshot is not None:
            plan = next(iter(runs.values())).plan
            snapshot = await self._snapshot(study.snapshot, plan, runs, stop)
            suite = with_snapshot(snapshot, study.suite, plan.case_ids, study.snapshot.live_tools)
            design = replace(design, snapshot_sha256=snapshot.sha256)
            runs = self._prepare(study.variants, design, suite)
        else:
            self._require_money(_one_case_micros(runs), "one case of every variant")
        budget = self._budget_micros and self._budget_micros - self.so_far.spent_micros
        opened_at = [await self._journal_length(name) for name in runs]
        await keep_outline(self._runtime.store, study.slug, outline_of(study, self.so_far))
        await self._run_all(study.variants, runs, budget, self.so_far.runs, stop)
        self.so_far.reused = [
            await reuse_warning(view, length, remedy="another --name plays the study again")
            for view, length in zip(self.so_far.runs, opened_at, strict=True)
        ]

    async def _journal_length(self, name: str) -> int:
        return len(await self._runtime.store.child(name).keys(keys.JOURNAL))

    def _prepare(
        self, variants: Sequence[Variant], design: Design, suite: Suite, prefix: str = ""
    ) -> dict[str, PreparedRun]:
        """By run name."""
        study, runs = self._study, {}
        if not design.scorers:
            suite = suite.model_copy(update={"cases": list(map(without_truth, suite.cases))})
        # The budget is the whole study's, and each run gets its part round by round.
        controls = replace(
            divided_among(study.settings.controls, len(variants)), budget_micros=None
        )
        for variant in variants:
            # The snapshot is recorded with working tools.
            faults = variant.tool_faults if design.snapshot_sha256 else None
            settings = study.settings._replace(
                design=replace(design, tool_faults=faults), controls=controls
            )
            # Variants may differ in their tools, so each run's suite lists its own agent's.
            own = suite if variant.agent.tools is None else with_tools(suite, variant.agent.tools)
            try:
                prepared = prepare_run(variant.agent, own, settings, any_suite=True)
            except ConfigurationError as error:
                raise study.error(("variants", variant.entry), str(error)) from None
            runs[_run_name(study, variant, prefix)] = prepared
        return runs

    def _require_money(self, micros: int, purpose: str) -> None:
        if self._budget_micros is not None and self._budget_micros < micros:
            raise ConfigurationError(
                f"a budget of {format_usd(self._budget_micros)} is less than the "
                f"{format_usd(micros)} reserved for {purpose}; raise it, or lower "
                "max_episode_cost_usd"
            )

    async def _snapshot(
        self,
        settings: SnapshotSettings,
        plan: Plan,
        runs: Mapping[str, PreparedRun],
        stop: asyncio.Event,
    ) -> Snapshot:
        study, store, recorders = self._study, self._runtime.store, settings.recorders
        self._check_faults(runs)
        self._check_live_tools(settings, runs)
        design = replace(
            study.settings.design, replays=_SNAPSHOT_REPLAYS, scorers=(), transcripts=True
        )
        to_record = self._prepare(recorders, design, study.suite, "snapshot.")
        folders = list(map(store.child, to_record))
        if (kept := await kept_snapshot(settings.file, store, study.slug)) is not None:
            for run in folders:  # If this study recorded it, that came out of its budget.
                with suppress(NoRunError):
                    self.so_far.snapshot_runs.append(view := await RunView.open(run))
                    await view.refresh()
            self._require_money(_one_case_micros(runs), "one case of every variant")
            return kept
        # Half a snapshot is of no use, and adding to it later would change every plan.
        self._require_money(
            _one_case_micros(to_record) * plan.groups + _one_case_micros(runs),
            "recording the snapshot (see record_with) and then one case of every variant",
        )
        await self._run_all(
            recorders, to_record, self._budget_micros, self.so_far.snapshot_runs, stop
        )
        _require_complete(self.so_far.snapshot_runs)
        snapshot = await snapshot_of(folders, plan, study.suite)
        return await keep_snapshot(settings.file, store, study.slug, snapshot)

    def _check_faults(self, runs: Mapping[str, PreparedRun]) -> None:
        for variant, run in zip(self._study.variants, runs.values(), strict=True):
            if variant.tool_faults is None:
                continue
            where = ("variants", variant.entry, "tool_faults")
            if variant.agent.abilities.runs_tools_elsewhere:
                raise self._study.error(
                    where, "its tools run elsewhere, so no fault can reach them"
                )
            declared = {tool.name for tool in run.suite.tools}
            for name in set(variant.tool_faults.tools) - declared if declared else ():
                raise self._study.error(where, f"the variant has no tool named {name!r}")

    def _check_live_tools(
        self, settings: SnapshotSettings, runs: Mapping[str, PreparedRun]
    ) -> None:
        declared = {tool.name for run in runs.values() for tool in run.suite.tools}
        for name in set(settings.live_tools) - declared if declared else ():
            cause = f"no variant has a tool named {name!r}"
            raise self._study.error(("snapshot", "live_tools"), cause)
        # The plans with the snapshot would refuse it too, but only once the recording is paid for.
        live = Recording(format=1, calls=(), read_only=settings.live_tools, repeats=True)
        for variant, run in zip(self._study.variants, runs.values(), strict=True):
            if variant.agent.abilities.runs_tools_elsewhere:
                if refusal := read_only_refusal(live, [tool.name for tool in run.suite.tools]):
                    raise self._study.error(("variants", variant.entry), refusal)
                hint = "its tools run elsewhere, so it sees their live results"
                log.warning("snapshot_not_used", variant=variant.name, hint=hint)

    async def _run_all(
        self,
        variants: Sequence[Variant],
        runs: Mapping[str, PreparedRun],
        budget_micros: int | None,
        views: list[RunView],
        stop: asyncio.Event,
    ) -> None:
        runtime, is_done = self._runtime, False

        async def schedule(queue: Queue) -> None:
            scheduler = RoundScheduler(
                runtime.store,
                queue,
                runs,
                budget_micros,
                views,
                self._while_waiting,
                send_inputs=runtime.needs_inputs,
            )

            async def to_the_end() -> None:
                nonlocal is_done
                await scheduler.run()
                is_done = True
                tasks.cancel_scope.cancel()

            async with task_group() as tasks:
                tasks.start_soon(to_the_end)
                await stop.wait()
                tasks.cancel_scope.cancel()

        names, suites = [each.name for each in variants], [run.suite for run in runs.values()]
        await runtime.with_workers(names, suites, schedule)
        if not is_done:
            raise StudyInterrupted


def _one_case_micros(runs: Mapping[str, PreparedRun]) -> int:
    return sum(
        run.plan.design.replays * (1 + run.controls.refill) * run.controls.reservation_micros
        for run in runs.values()
    )


def _require_complete(snapshot_runs: list[RunView]) -> None:
    for view in snapshot_runs:
        seal, history = view.history.seal, view.history
        if seal is not None and seal.stop not in (Stop.FINISHED, Stop.BUDGET):
            raise ConfigurationError(
                f"the snapshot is not complete: {view.run.url} stopped "
                f"({history.halt_reason or seal.stop}); mend that, and run the study again"
            )
    for view in snapshot_runs:
        seal = view.history.seal
        if seal is None or seal.stop is not Stop.FINISHED:
            raise ConfigurationError("the budget ran out while the snapshot was recorded; raise it")
    if not any(view.ledger.episodes_by_state[AttemptState.VALID] for view in snapshot_runs):
        raise ConfigurationError(
            "every episode failed while the snapshot was recorded, so none was kept; mend the "
            "cause above, and start the study under another --name"
        )
