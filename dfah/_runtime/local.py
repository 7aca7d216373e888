"""The local runtime: a run or a study on this machine, with workers that end with it."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dfah._runtime.earlier_runs import set_aside
from dfah._runtime.last_command import remember_command
from dfah._runtime.workers import LOCAL_STORE_RETRY_S, LocalWorkers, child_command, run_folders
from dfah_coordinator.evidence.reading import SealedTally
from dfah_coordinator.planning.names import default_folders
from dfah_coordinator.runs.local import (
    local_driver,
    refuse_to_strand,
    require_usable_folder,
)
from dfah_coordinator.runs.reuse import reuse_warning
from dfah_coordinator.runs.service import RunService
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import DFAHError
from dfah_protocol.formats.plan import Design
from dfah_protocol.log import log
from dfah_protocol.options import RunOptions
from dfah_protocol.plan import PreparedRun
from dfah_protocol.queue.memory import MemoryQueue
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Suite
from dfah_protocol.waiting import task_group
from dfah_storage.directory import DirectoryStore
from dfah_storage.lock import hold_run
from dfah_tracing import telemetry
from dfah_worker.agents.served import ServedAgent
from dfah_worker.service.hosting import WorkerHost, new_worker_id
from dfah_worker.service.worker import WorkerSettings


@asynccontextmanager
async def local_workers(
    store: DirectoryStore,
    agents: Sequence[ServedAgent],
    suites: Sequence[Suite],
    options: RunOptions,
    *,
    is_one_run: bool,
) -> AsyncIterator[LocalWorkers]:
    """It holds the store's lock, so a claim by any other worker is that of a process that ended."""
    workers: AbstractAsyncContextManager[LocalWorkers]
    if options.workers:
        from dfah._runtime.private_fleet import private_fleet

        workers = private_fleet(options, agents, suites, store, is_one_run=is_one_run)
    else:
        queue = MemoryQueue()
        settings = WorkerSettings(new_worker_id(), options.concurrency or 1, LOCAL_STORE_RETRY_S)
        held = [served.holding(suites) for served in agents]
        folders = run_folders(store, is_one_run=is_one_run)
        host = WorkerHost(held, queue, folders, settings, child_command(held, options.isolation))
        workers = nullcontext(
            LocalWorkers(queue, host.work_until, lambda worker: worker != settings.worker_id)
        )
    async with workers as ready, AsyncExitStack() as held_open:
        held_open.enter_context(hold_run(store))
        inboxes = filter(None, (served.agent.span_inbox for served in agents))
        for address in {inbox.address for inbox in inboxes}:
            from dfah._serving.spans import relaying_spans

            relay = relaying_spans(address, "spans.listen in the agent file", ready.queue)
            await held_open.enter_async_context(relay)
        yield ready


async def work_during(
    workers: LocalWorkers, job: Callable[[], Awaitable[object]], stop: asyncio.Event | None = None
) -> None:
    """Play episodes until the job ends or `stop` is set. However it ends, the workers drain."""
    drain, failures = asyncio.Event(), []

    async def do_job() -> None:
        try:
            await job()
        except DFAHError as error:
            failures.append(error)
        drain.set()

    async def relay(asked: asyncio.Event) -> None:
        await asked.wait()
        log.info("draining", hint="running episodes will finish; interrupt again to abandon them")
        drain.set()

    async with task_group() as tasks:
        tasks.start_soon(do_job)
        if stop is not None:
            tasks.start_soon(relay, stop)
        await workers.work(drain)
        tasks.cancel_scope.cancel()
    if failures:
        raise failures[0]


def folder_for(options: RunOptions, manifest: Manifest, design: Design) -> Path:
    return Path(options.out) if options.out is not None else default_folders(manifest, design)[-1]


def expanded(folder: Path) -> Path:
    """As a shell does, this leaves `~name` alone if there is no such user."""
    return Path(os.path.expanduser(folder))


class SealedRun(NamedTuple):
    # The warning that nothing was played, if so.
    reuse: str | None
    # None if an earlier command sealed it.
    tally: SealedTally | None


async def run_locally(
    prepared: PreparedRun,
    served: ServedAgent,
    options: RunOptions,
    stop: asyncio.Event,
    on_open: Callable[[RunView], None] = lambda _view: None,
) -> SealedRun | None:
    """Start or resume the run, until it is sealed. None if `stop` ended it early."""
    plan = prepared.plan
    run = DirectoryStore(expanded(folder_for(options, plan.manifest, plan.design)))
    await require_usable_folder(run)
    if options.out is None and not options.fresh:
        await refuse_to_strand(plan)
    with telemetry.chosen(options.otel):
        workers = local_workers(run, [served], [prepared.suite], options, is_one_run=True)
        async with workers as ready:
            if options.fresh:
                await set_aside(run)
            view = await RunService().open_local(run, prepared)
            if options.agent is not None:
                await remember_command(run, replace(options, fresh=False))
            opened_at = len(view.journal.records)
            on_open(view)
            driver = await local_driver(view, ready.queue, ready.is_gone)
            if view.history.seal is None or not await driver.step():
                await work_during(ready, driver.drive, stop)
            # A drain may have cut the driver off between the seal and the report.
            if view.history.seal is None or not await driver.step():
                return None
            remedy = "--fresh (fresh=True in Python) plays it again"
            reuse = await reuse_warning(view, opened_at, remedy=remedy)
            return SealedRun(reuse, view.sealed_tally)
