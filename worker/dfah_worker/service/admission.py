"""Decides from the store whether a ticket may be run: its plan, its build, and who paid for it."""

from collections import OrderedDict

from dfah_protocol.builds import route_of
from dfah_protocol.formats.journal import Open, Release
from dfah_protocol.messages import Ticket
from dfah_protocol.obstacles import WaitReason
from dfah_protocol.plan import Plan
from dfah_protocol.records.suite import Suite
from dfah_storage import keys
from dfah_storage.journal import read_record
from dfah_storage.plans import decode_suite, read_plan, suite_bytes
from dfah_storage.run_folder import RunFolder
from dfah_storage.store import Store
from dfah_worker.agents.served import ServedAgent
from dfah_worker.execution.jobs import Job, RunSetup
from dfah_worker.scoring.scorers import lacking, outdated

# Roughly what a plan takes in memory, apart from its suite.
_RUN_BYTES = 50_000
_CASE_BYTES = 16
_RELEASES_KEPT = 64


class RefusalError(Exception):
    """This worker cannot serve the ticket's run. The text says why."""

    reason = WaitReason.REFUSED


class _NoInputsError(RefusalError):
    reason = WaitReason.LACKS_INPUTS


class AdmittedRun:
    def __init__(
        self, store: Store, plan: Plan, suite: Suite, setup: RunSetup, suite_bytes: int
    ) -> None:
        self._store = store
        self.size_bytes = suite_bytes + _RUN_BYTES + plan.groups * _CASE_BYTES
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
        record = await read_record(self._store, number)
        if record is None or not isinstance(record.entry, Release):
            return None
        self._releases[number] = record.entry
        if len(self._releases) > _RELEASES_KEPT:
            self._releases.popitem(last=False)
        return record.entry


async def admit(served: ServedAgent, name: str, run_id: str, folder: RunFolder) -> AdmittedRun:
    """Raises RefusalError, RunGoneError or StoreError, and ArtifactError if the run is damaged."""
    await folder.confirm()
    first, stored = await read_record(folder, 0), await read_plan(folder)
    opening = first.entry if first else None
    if not isinstance(opening, Open) or stored is None or stored.sha256 != opening.plan_sha256:
        raise RefusalError("plan.json is not the plan that the run was opened with")
    plan = stored.plan
    if route_of(plan.manifest) != served.route:
        raise RefusalError("the run's plan is for another build of the agent")
    suite, size = await _suite_for(served, plan, folder)
    if reason := outdated(plan.design.scorers, suite) or lacking(plan.design.scorers):
        raise RefusalError(reason)
    specs = {spec.name: spec for spec in suite.tools}
    setup = RunSetup(
        name, run_id, plan.manifest, plan.design, served, specs, plan.price, plan.judge_price
    )
    return AdmittedRun(folder, plan, suite, setup, size)


async def _suite_for(served: ServedAgent, plan: Plan, folder: Store) -> tuple[Suite, int]:
    pinned = (plan.manifest.fixture_hash, plan.manifest.tool_schema_hash)
    for suite in served.suites:
        if (suite.fixture_hash, suite.tool_schema_hash) == pinned:
            return suite, 0
    if (stored := await folder.get(keys.SUITE_INPUTS)) is None:
        raise _NoInputsError("it does not hold the suite, and the run has no stored inputs")
    suite = decode_suite(stored)
    if (suite.fixture_hash, suite.tool_schema_hash) != pinned:
        raise RefusalError("the stored inputs are not the suite that the plan pins")
    return suite, suite_bytes(stored)
