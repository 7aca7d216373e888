"""One worker process of `dfah run --workers N`. Its orders are one line on stdin."""

import asyncio
import os
import sys
import threading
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
    agent: str
    route: str
    fixture_hash: str
    suite_file: str | None
    run: str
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


def _serve(orders: Orders) -> None:
    suite = decode_suite(Path(orders.suite_file).read_bytes()) if orders.suite_file else None
    served = ServedAgent.of(load_agent(orders.agent), suite=suite)
    load_scorers(orders.scorers)
    held = [each.fixture_hash for each in served.suites]
    if route_of(served.agent.manifest) != orders.route or orders.fixture_hash not in held:
        raise ConfigurationError(
            f"{orders.agent} gives another manifest or suite each time it is imported; "
            "make both deterministic"
        )
    settings = WorkerSettings(orders.worker_id, orders.concurrency, LOCAL_STORE_PATIENCE_S)
    setup = WorkerSetup([served], [orders.agent], settings, orders.isolation)
    run = DirectoryStore(orders.run)

    async def work(stop: asyncio.Event) -> None:
        nats = NatsSettings((orders.nats_url,), token=orders.nats_token, in_memory=True)
        async with open_jetstream(nats) as queue:
            await work_until(stop, build_worker(setup, queue, lambda _name: run))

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
