"""Decides from the store whether a ticket may be run: its plan, its build, and who paid for it."""

from collections import OrderedDict
from collections.abc import Callable

from dfah_protocol.builds import route_of
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.journal import Open, Release
from dfah_protocol.messages import Ticket
from dfah_protocol.obstacles import WaitReason
from dfah_protocol.plan import Plan
from dfah_protocol.records.suite import Suite
from dfah_storage.journal import read_record
from dfah_storage.plans import read_inputs, read_plan
from dfah_storage.store import Store
from dfah_worker.agents.served import ServedAgent
from dfah_worker.execution.jobs import Job, RunSetup
from dfah_worker.scoring.scorers import lacking

_RUNS_KEPT = 64
_RELEASES_KEPT = 64


class RefusalError(Exception):
    """This worker cannot serve the ticket's run. The text says why."""

    reason = WaitReason.REFUSED


class _NoInputsError(RefusalError):
    reason = WaitReason.LACKS_INPUTS


class AdmittedRun:
    def __init__(self, store: Store, plan: Plan, suite: Suite, setup: RunSetup) -> None:
        self.store = store
        self.setup = setup
        self.block_episodes = plan.block_episodes
        by_id = {case.effective_case_id: case for case in suite.cases}
        try:
            self._cases = [by_id[case_id] for case_id in plan.case_ids]
        except KeyError as missing:
            raise RefusalError(f"its suite has no case {missing}") from None
        self._releases: OrderedDict[int, Release] = OrderedDict()

    async def job_for(self, ticket: Ticket) -> Job | None:
        """None if the journal set no money aside for this attempt."""
        release = self._releases.get(ticket.release) or await self._read_release(ticket.release)
        if release is None:
            return None
        replays, attempt = self.setup.design.replays, ticket.attempt
        released = (
            attempt in release.refills
            if attempt.number
            else attempt.episode in release.first_episodes(replays)
        )
        if not released or attempt.episode // replays >= len(self._cases):
            return None
        case = self._cases[attempt.episode // replays]
        return Job(self.setup, case, attempt, release.reservation_micros, ticket.traceparent)

    async def _read_release(self, number: int) -> Release | None:
        try:
            record = await read_record(self.store, number)
        except ArtifactError as error:
            raise RefusalError(str(error)) from None
        if record is None or not isinstance(record.entry, Release):
            return None
        self._releases[number] = record.entry
        if len(self._releases) > _RELEASES_KEPT:
            self._releases.popitem(last=False)
        return record.entry


class Admission:
    """Admits the runs of one agent."""

    def __init__(self, served: ServedAgent, run_folder: Callable[[str], Store]) -> None:
        self.served = served
        self.route = served.route
        self._run_folder = run_folder
        self._runs: OrderedDict[tuple[str, str], AdmittedRun] = OrderedDict()

    async def run_of(self, name: str, run_id: str) -> AdmittedRun:
        """Raises RefusalError, or StoreError."""
        key = (name, run_id)
        if key not in self._runs:
            try:
                self._runs[key] = await self._load(name, run_id)
            except ArtifactError as error:
                raise RefusalError(str(error)) from None
            if len(self._runs) > _RUNS_KEPT:
                self._runs.popitem(last=False)
        self._runs.move_to_end(key)
        return self._runs[key]

    async def _load(self, name: str, run_id: str) -> AdmittedRun:
        store = self._run_folder(name)
        first = await read_record(store, 0)
        if first is None or not isinstance(first.entry, Open) or first.entry.run_id != run_id:
            raise RefusalError("the run is not in its store; give it the coordinator's --store")
        stored = await read_plan(store)
        if stored is None or stored.sha256 != first.entry.plan_sha256:
            raise RefusalError("plan.json is not the plan that the run was opened with")
        plan = stored.plan
        if route_of(plan.manifest) != self.route:
            raise RefusalError("the run's plan is for another build of the agent")
        if reason := lacking(plan.design.scorers):
            raise RefusalError(reason)
        suite = await self._suite_for(plan, store)
        specs = {spec.name: spec for spec in suite.tools}
        setup = RunSetup(name, run_id, plan.manifest, plan.design, self.served, specs, plan.price)
        return AdmittedRun(store, plan, suite, setup)

    async def _suite_for(self, plan: Plan, store: Store) -> Suite:
        pinned = (plan.manifest.fixture_hash, plan.manifest.tool_schema_hash)
        for suite in self.served.suites:
            if (suite.fixture_hash, suite.tool_schema_hash) == pinned:
                return suite
        stored = await read_inputs(store)
        if stored is None:
            raise _NoInputsError("it does not hold the suite, and the run has no stored inputs")
        if (stored.fixture_hash, stored.tool_schema_hash) != pinned:
            raise RefusalError("the stored inputs are not the suite that the plan pins")
        return stored
