"""Runs a plan on this machine, with the same driver and worker that a fleet uses."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from dfah._runtime import last_command, rescue
from dfah._runtime.crew import LOCAL_RUN_NAME, Crew
from dfah._runtime.spec import RunSpec
from dfah._runtime.workers import (
    LOCAL_STORE_PATIENCE_S,
    WorkerSetup,
    build_worker,
    new_worker_id,
    work_until,
)
from dfah_coordinator.runs.driver import DriverSettings, RunDriver
from dfah_coordinator.runs.freeze import check_controls
from dfah_coordinator.runs.operate import open_or_resume
from dfah_coordinator.runs.roster import Roster
from dfah_coordinator.runs.view import RunView
from dfah_protocol import telemetry
from dfah_protocol.canonical import content_hash
from dfah_protocol.errors import ConfigurationError, DFAHError
from dfah_protocol.log import log
from dfah_protocol.messages import Topic
from dfah_protocol.plan import Controls, Design, Plan
from dfah_protocol.queue.memory import MemoryQueue
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Suite
from dfah_protocol.waiting import task_group
from dfah_storage import keys
from dfah_storage.directory import DirectoryStore, remove_abandoned_writes
from dfah_storage.lock import hold_run
from dfah_storage.plans import refuse_foreign_files
from dfah_worker.jobs import ServedAgent
from dfah_worker.worker import WorkerSettings

_PAUSE_S = 0.005


@dataclass(frozen=True)
class LocalRun:
    spec: RunSpec
    served: ServedAgent
    suite: Suite
    plan: Plan
    controls: Controls
    folder: Path


def slug(suite_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", suite_id).strip("-.")[:48] or "suite"


def default_folder(manifest: Manifest, design: Design) -> Path:
    identity = {
        "manifest_hash": manifest.hash,
        "replays": design.replays,
        "seed": design.seed,
        "sample_rate": design.sample_rate,
        "episode_timeout_s": design.episode_timeout_s,
    }
    # Settings at their default are left out, so the folder's name is the one dfah-bench gives.
    identity |= msgspec.to_builtins(msgspec.structs.replace(design, capture_tool_arguments=False))
    return Path(".dfah/runs") / f"{slug(manifest.suite_id)}-{content_hash(identity)[:12]}"


@asynccontextmanager
async def _in_process(local: LocalRun, run: DirectoryStore) -> AsyncIterator[Crew]:
    queue, spec = MemoryQueue(), local.spec
    settings = WorkerSettings(new_worker_id(), spec.concurrency or 1, LOCAL_STORE_PATIENCE_S)
    setup = WorkerSetup(
        [local.served], [spec.agent] if spec.agent else [], settings, spec.isolation
    )
    worker = build_worker(setup, queue, lambda _name: run)
    yield Crew(queue, lambda stop: work_until(stop, worker), lambda who: who != settings.worker_id)


def _crew_for(local: LocalRun, run: DirectoryStore) -> AbstractAsyncContextManager[Crew]:
    if not local.spec.workers:
        return _in_process(local, run)
    from dfah._runtime.private_fleet import private_fleet

    return private_fleet(local.spec, {str(local.spec.agent): local.served}, [local.suite], run)


async def run_locally(
    local: LocalRun,
    stop: asyncio.Event,
    on_open: Callable[[RunView], None] = lambda _view: None,
) -> bool:
    """Start or resume the run. True once it is sealed; False if `stop` ended it early."""
    run = DirectoryStore(local.folder)
    check_controls(local.plan, local.controls)
    if await run.get(keys.BENCH_PLAN) is not None:
        raise ConfigurationError(
            f"{run.url} was written by dfah-bench, and is read-only here; choose another --out"
        )
    await refuse_foreign_files(run)
    with telemetry.chosen(local.spec.otel):
        async with _crew_for(local, run) as crew:
            with hold_run(run):
                view = await open_or_resume(run, local.plan, local.controls, local=True)
                await remove_abandoned_writes(run)
                await rescue.bring_back(run, view.journal.opening.run_id)
                if local.spec.agent is not None:
                    await last_command.remember(run, local.spec)
                on_open(view)
                return await drive_with(crew, view, stop)


async def drive_with(crew: Crew, view: RunView, stop: asyncio.Event) -> bool:
    """Drive a local run whose lock is held. However it ends, the workers drain first."""
    roster = Roster(lambda: driver.wakeup.set())
    settings = DriverSettings(pause_s=_PAUSE_S, is_gone=crew.is_gone)
    driver = RunDriver(LOCAL_RUN_NAME, view, crew.queue, roster, settings)
    if view.history.seal is not None and await driver.step():
        return True
    await crew.queue.listen(Topic.WAKE, lambda _name: driver.wakeup.set())
    await roster.follow(crew.queue)
    drain, failures = asyncio.Event(), []

    async def drive() -> None:
        try:
            await driver.drive()
        except DFAHError as error:
            failures.append(error)
        drain.set()

    async def relay_stop() -> None:
        await stop.wait()
        log.info("draining", hint="running episodes will finish; interrupt again to abandon them")
        drain.set()

    async with task_group() as tasks:
        tasks.start_soon(drive)
        tasks.start_soon(relay_stop)
        await crew.work(drain)
        tasks.cancel_scope.cancel()
    if failures:
        raise failures[0]
    return view.history.seal is not None and await driver.step()
