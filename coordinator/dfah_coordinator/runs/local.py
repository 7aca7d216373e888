"""Drives a run on the machine that holds its lock, and so knows which of its workers are alive."""

from collections.abc import Callable

from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.planning.names import default_folders, slug
from dfah_coordinator.runs.driver import DriverSettings, RunDriver
from dfah_coordinator.runs.lifecycle import require_same_method
from dfah_coordinator.runs.live_workers import LiveWorkers
from dfah_coordinator.runs.view import RunView
from dfah_protocol.agent_kinds import kind_of_adapter
from dfah_protocol.errors import ArtifactError, ConfigurationError
from dfah_protocol.formats.journal import Stop
from dfah_protocol.messages import Topic
from dfah_protocol.plan import Plan
from dfah_protocol.queue import Queue
from dfah_storage import keys
from dfah_storage.directory import DirectoryStore
from dfah_storage.plans import read_plan
from dfah_storage.remains import refuse_foreign_files

# A local run's folder may have any name, so its tickets use this one.
LOCAL_RUN_NAME = "local"
_PAUSE_S = 0.005


def local_settings(is_gone: Callable[[str], bool]) -> DriverSettings:
    return DriverSettings(pause_s=_PAUSE_S, is_gone=is_gone)


async def local_driver(view: RunView, queue: Queue, is_gone: Callable[[str], bool]) -> RunDriver:
    workers = LiveWorkers(lambda: driver.wakeup.set())
    driver = RunDriver(LOCAL_RUN_NAME, view, queue, workers, local_settings(is_gone))
    await queue.listen(Topic.WAKE, lambda _name: driver.wakeup.set())
    await workers.follow(queue)
    return driver


async def require_usable_folder(run: DirectoryStore) -> None:
    """Call it before taking the lock, which is a write."""
    if await run.get(keys.BENCH_PLAN) is not None:
        raise ConfigurationError(
            f"{run.url} was written by dfah-bench, and is read-only here; choose another --out"
        )
    await refuse_foreign_files(run)


async def refuse_to_strand(plan: Plan) -> None:
    """After an upgrade, a command must not quietly pay again for a run that it had begun."""
    *earlier, own = default_folders(plan.manifest, plan.design)
    if own.exists() or not (earlier or kind_of_adapter(plan.manifest.adapter).covers_files_since):
        return
    # A release may also change what the hash of an agent's code covers, and so the folder's name.
    for folder in sorted(own.parent.glob(f"{slug(plan.manifest.suite_id)}-*")):
        try:
            stored = await read_plan(DirectoryStore(folder))
            if stored is None:
                continue
            then = {"implementation_hash": stored.plan.manifest.implementation_hash}
            manifest = plan.manifest.model_copy(update=then)
            if folder not in default_folders(manifest, plan.design):
                continue
            view = await RunView.open(DirectoryStore(folder))
        except (NoRunError, ArtifactError):
            continue
        seal = view.history.seal
        if seal is None or seal.stop not in (Stop.FINISHED, Stop.SETTLED, Stop.CANCELLED):
            require_same_method(view.run, view.plan, plan)
