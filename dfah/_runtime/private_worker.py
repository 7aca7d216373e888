"""One worker process of `--workers N`. Its settings are one line on stdin."""

import asyncio
import os
import sys
import threading
from pathlib import Path

import msgspec

from dfah._loading.agents import serve_agent
from dfah._loading.scorers import load_scorers
from dfah._loops import run_until_stopped
from dfah._runtime.workers import LOCAL_STORE_RETRY_S, child_command, run_folders
from dfah._tuning import tune_process
from dfah_protocol.errors import ConfigurationError, DFAHError, StoreError
from dfah_protocol.log import log
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.settings import NatsSettings
from dfah_storage.directory import DirectoryStore
from dfah_storage.plans import decode_suite
from dfah_tracing import telemetry
from dfah_worker.agents.served import ServedAgent
from dfah_worker.service.hosting import WorkerHost
from dfah_worker.service.worker import WorkerSettings

STORE_FAILED = 74


class WorkerConfig(msgspec.Struct, frozen=True, kw_only=True):
    # By reference, the route that each agent must turn out to have.
    routes: dict[str, str]
    fixture_hashes: set[str]
    suite_files: list[str]
    store: str
    is_one_run: bool
    nats_url: str
    nats_token: str | None
    concurrency: int
    isolation: str
    otel: bool | None = None
    scorers: list[str] = []
    worker_id: str = ""


def _exit_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(1)


def _load(config: WorkerConfig) -> list[ServedAgent]:
    sent = tuple(decode_suite(Path(file).read_bytes()) for file in config.suite_files)
    agents = [serve_agent(reference).holding(sent) for reference in config.routes]
    held = {suite.fixture_hash for served in agents for suite in served.suites}
    for (reference, route), served in zip(config.routes.items(), agents, strict=True):
        if served.route != route or config.fixture_hashes - held:
            raise ConfigurationError(
                f"{reference} gives another manifest or suite each time it is imported; "
                "make both deterministic"
            )
    return agents


def _serve(config: WorkerConfig) -> None:
    settings = WorkerSettings(config.worker_id, config.concurrency, LOCAL_STORE_RETRY_S)
    agents = _load(config)
    load_scorers(config.scorers)
    folders = run_folders(DirectoryStore(config.store), is_one_run=config.is_one_run)
    children = child_command(agents, config.isolation)

    async def work(stop: asyncio.Event) -> None:
        nats = NatsSettings((config.nats_url,), token=config.nats_token, in_memory=True)
        async with open_jetstream(nats) as queue:
            await WorkerHost(agents, queue, folders, settings, children).work_until(stop)

    with telemetry.chosen(config.otel):
        run_until_stopped(work)


def main() -> None:
    tune_process()
    config = msgspec.json.decode(sys.stdin.buffer.readline(), type=WorkerConfig)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _serve(config)
    except DFAHError as error:
        log.error("worker_failed", cause=str(error))
        sys.exit(STORE_FAILED if isinstance(error, StoreError) else 2)


if __name__ == "__main__":
    main()
