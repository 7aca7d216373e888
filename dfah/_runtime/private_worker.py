"""One worker process of `--workers N`. Its orders are one line on stdin."""

import asyncio
import os
import sys
import threading
from dataclasses import replace
from pathlib import Path

import msgspec

from dfah._runtime.loading import load_agent
from dfah._runtime.loops import run_until_stopped
from dfah._runtime.scorers import load_scorers
from dfah._runtime.workers import LOCAL_STORE_PATIENCE_S, WorkerSetup, build_worker, work_until
from dfah._tuning import tune_process
from dfah_protocol import telemetry
from dfah_protocol.errors import ConfigurationError, DFAHError, StoreError
from dfah_protocol.log import log
from dfah_protocol.queue.connection import NatsSettings
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.records.manifest import route_of
from dfah_storage.directory import DirectoryStore
from dfah_storage.plans import decode_suite
from dfah_worker.jobs import ServedAgent
from dfah_worker.worker import WorkerSettings

STORE_FAILED = 74


class Orders(msgspec.Struct, frozen=True, kw_only=True):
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


def _load(orders: Orders) -> list[ServedAgent]:
    sent = tuple(decode_suite(Path(file).read_bytes()) for file in orders.suite_files)
    agents = [ServedAgent.of(load_agent(reference)) for reference in orders.routes]
    agents = [replace(served, suites=sent + served.suites) for served in agents]
    held = {suite.fixture_hash for served in agents for suite in served.suites}
    for (reference, route), served in zip(orders.routes.items(), agents, strict=True):
        if route_of(served.agent.manifest) != route or orders.fixture_hashes - held:
            raise ConfigurationError(
                f"{reference} gives another manifest or suite each time it is imported; "
                "make both deterministic"
            )
    return agents


def _serve(orders: Orders) -> None:
    settings = WorkerSettings(orders.worker_id, orders.concurrency, LOCAL_STORE_PATIENCE_S)
    setup = WorkerSetup(_load(orders), list(orders.routes), settings, orders.isolation)
    load_scorers(orders.scorers)
    store = DirectoryStore(orders.store)
    run_folder = (lambda _name: store) if orders.is_one_run else store.child

    async def work(stop: asyncio.Event) -> None:
        nats = NatsSettings((orders.nats_url,), token=orders.nats_token, in_memory=True)
        async with open_jetstream(nats) as queue:
            await work_until(stop, build_worker(setup, queue, run_folder))

    with telemetry.chosen(orders.otel):
        run_until_stopped(work)


def main() -> None:
    tune_process()
    orders = msgspec.json.decode(sys.stdin.buffer.readline(), type=Orders)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _serve(orders)
    except DFAHError as error:
        log.error("worker_failed", cause=str(error))
        sys.exit(STORE_FAILED if isinstance(error, StoreError) else 2)


if __name__ == "__main__":
    main()
