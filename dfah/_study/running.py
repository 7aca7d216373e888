"""Runs a study: records its snapshot if it needs one, and then replays every variant."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from dfah._runtime.loading import manifest_for, suite_for
from dfah._runtime.planning import plan_for
from dfah._runtime.spec import RunSpec
from dfah._study.agents import distinct, load_variants
from dfah._study.snapshot_files import keep_snapshot, kept_snapshot
from dfah._study.spec import SnapshotSettings, Study, Variant
from dfah._study.venues import Fleet, Venue
from dfah.suite import Suite as SuiteFile
from dfah_coordinator.measures.reading import NoRunError
from dfah_coordinator.runs.ledger import Fate
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.studies.conductor import Arm, Conductor
from dfah_coordinator.studies.snapshots import Snapshot, snapshot_of
from dfah_protocol.errors import ConfigurationError, DFAHError
from dfah_protocol.money import format_usd
from dfah_protocol.records.suite import Suite
from dfah_protocol.waiting import task_group
from dfah_storage.entries import Stop
from dfah_worker.jobs import ServedAgent
from dfah_worker.scoring.truth import without_truth

# The fewest that a run may have. A second replay also meets calls that the first did not make.
_RECORDING_REPLAYS = 2


class StudyInterrupted(Exception):
    """It was asked to stop, and did so without loss."""


@dataclass
class Played:
    """The runs of a study so far. Those of the variants are in the order of the file."""

    recordings: list[RunView] = field(default_factory=list)
    runs: list[RunView] = field(default_factory=list)

    @property
    def spent_micros(self) -> int:
        return sum(view.ledger.spent_micros for view in self.recordings + self.runs)


class StudyRun:
    def __init__(
        self, study: Study, venue: Venue, while_waiting: Callable[[RunView], Awaitable[None]]
    ) -> None:
        self._study = study
        self._venue = venue
        self._while_waiting = while_waiting
        agents = load_variants(study, study.variants, to_run=not isinstance(venue, Fleet))
        self._agents = dict(zip((each.name for each in study.variants), agents, strict=True))
        self._suite: Suite = SuiteFile.load(str(study.run.suite))
        self._budget_micros = study.run.controls().budget_micros
        self.played = Played()

    async def run(self, stop: asyncio.Event) -> None:
        """Raises StudyInterrupted if `stop` is set before every run is sealed."""
        study, suite, snapshot = self._study, self._suite, None
        # Every plan is frozen before anything is paid for, so that a flaw in one costs nothing.
        arms = self._arms(study.variants, study.run, suite)
        if study.snapshot is not None:
            snapshot = await self._snapshot(study.snapshot, arms, stop)
            suite = snapshot.serving(suite, arms[0][0].plan.case_ids, study.snapshot.live_tools)
            arms = self._arms(study.variants, study.run, suite, snapshot=snapshot)
        else:
            self._require_money(_one_case_micros(arms), "one case of every variant")
        budget = self._budget_micros and self._budget_micros - self.played.spent_micros
        await self._conduct(study.variants, arms, budget, self.played.runs, stop)

    def _arms(
        self,
        variants: Sequence[Variant],
        spec: RunSpec,
        suite: Suite,
        *,
        stage: str = "",
        snapshot: Snapshot | None = None,
    ) -> list[tuple[Arm, Suite]]:
        if not spec.scorers:
            suite = suite.model_copy(update={"cases": list(map(without_truth, suite.cases))})
        controls = replace(
            spec.controls(), max_rate=spec.max_rate and spec.max_rate / len(variants)
        )
        arms = []
        for variant in variants:
            served = ServedAgent.of(self._agents[variant.name])
            own = _with_tools_of(served, suite)
            try:
                manifest = manifest_for(served, own, any_suite=True)
            except ConfigurationError as error:
                raise self._study.document.error(("variants", variant.entry), str(error)) from None
            plan = plan_for(spec, manifest, own)
            if snapshot is not None:
                plan = replace(plan, design=replace(plan.design, snapshot_sha256=snapshot.sha256))
            inputs = own if isinstance(self._venue, Fleet) else None
            name = f"{self._study.slug}.{stage}{variant.slug}"
            arms.append((Arm(name, plan, controls, inputs), own))
        return arms

    def _require_money(self, micros: int, purpose: str) -> None:
        if self._budget_micros is not None and self._budget_micros < micros:
            raise ConfigurationError(
                f"a budget of {format_usd(self._budget_micros)} is less than the "
                f"{format_usd(micros)} reserved for {purpose}; raise it, or lower "
                "max_episode_cost_usd"
            )

    async def _snapshot(
        self, settings: SnapshotSettings, arms: list[tuple[Arm, Suite]], stop: asyncio.Event
    ) -> Snapshot:
        study, store, plan = self._study, self._venue.store, arms[0][0].plan
        self._check_live_tools(settings, arms)
        chosen = [study.named(name, "snapshot", "record_with") for name in settings.record_with]
        recorders = [v for v in study.variants if not chosen or any(v in each for each in chosen)]
        spec = replace(study.run, replays=_RECORDING_REPLAYS, scorers=(), transcripts=True)
        recording = self._arms(recorders, spec, self._suite, stage="snapshot.")
        runs = [store.child(arm.run_name) for arm, _ in recording]
        if (kept := await kept_snapshot(study, settings, store)) is not None:
            for run in runs:  # If this study recorded it, that came out of its budget.
                try:
                    self.played.recordings.append(view := await RunView.open(run))
                except NoRunError:
                    continue
                await view.refresh()
            self._require_money(_one_case_micros(arms), "one case of every variant")
            return kept
        # Half a snapshot is of no use, and adding to it later would change every plan.
        self._require_money(
            _one_case_micros(recording) * plan.groups + _one_case_micros(arms),
            "recording the snapshot (see record_with) and then one case of every variant",
        )
        await self._conduct(recorders, recording, self._budget_micros, self.played.recordings, stop)
        _require_complete(self.played.recordings)
        snapshot = await snapshot_of(runs, plan, self._suite)
        return await keep_snapshot(study, settings, store, snapshot)

    def _check_live_tools(self, settings: SnapshotSettings, arms: list[tuple[Arm, Suite]]) -> None:
        suites = [suite for _, suite in arms]
        declared = {tool.name for suite in suites for tool in suite.tools}
        for name in set(settings.live_tools) - declared if declared else ():
            raise self._study.document.error(
                ("snapshot", "live_tools"), f"no variant has a tool named {name!r}"
            )

    async def _conduct(
        self,
        variants: Sequence[Variant],
        arms: list[tuple[Arm, Suite]],
        budget_micros: int | None,
        views: list[RunView],
        stop: asyncio.Event,
    ) -> None:
        agents = distinct(self._study, variants, [self._agents[each.name] for each in variants])
        is_done, failure = False, None
        async with self._venue.playing(agents, [suite for _, suite in arms]) as queue:
            conductor = Conductor(
                self._venue.store,
                queue,
                [a for a, _ in arms],
                budget_micros,
                views,
                self._while_waiting,
            )

            async def conduct() -> None:
                nonlocal is_done, failure
                try:
                    await conductor.conduct()
                    is_done = True
                except DFAHError as error:  # Raised below, once the workers have drained.
                    failure = error
                tasks.cancel_scope.cancel()

            async with task_group() as tasks:
                tasks.start_soon(conduct)
                await stop.wait()
                tasks.cancel_scope.cancel()
        if not is_done:
            raise failure or StudyInterrupted


def _with_tools_of(served: ServedAgent, suite: Suite) -> Suite:
    """Variants may differ in their tools, so each run's suite lists its own agent's."""
    if served.tools is None:
        return suite_for(served.agent, suite)
    if served.tools.schema_hash == suite.tool_schema_hash:
        return suite
    return suite.model_copy(update={"tools": served.tools.specs})


def _one_case_micros(arms: list[tuple[Arm, Suite]]) -> int:
    return sum(
        arm.plan.design.replays * (1 + arm.controls.refill) * arm.controls.reservation_micros
        for arm, _ in arms
    )


def _require_complete(recordings: list[RunView]) -> None:
    for view in recordings:
        seal, history = view.history.seal, view.history
        if seal is not None and seal.stop not in (Stop.FINISHED, Stop.BUDGET):
            raise ConfigurationError(
                f"the snapshot is not complete: {view.run.url} stopped "
                f"({history.halt_reason or seal.stop}); mend that, and run the study again"
            )
    for view in recordings:
        seal = view.history.seal
        if seal is None or seal.stop is not Stop.FINISHED:
            raise ConfigurationError("the budget ran out while the snapshot was recorded; raise it")
    if not any(view.ledger.episodes_by_fate[Fate.VALID] for view in recordings):
        raise ConfigurationError(
            "every episode failed while the snapshot was recorded, so none was kept; mend the "
            "cause above, and start the study under another --name"
        )
