"""The worker processes of `--workers N`."""

import asyncio
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress

import msgspec

from dfah._runtime.crew import Crew
from dfah._runtime.private_nats import private_nats
from dfah._runtime.private_worker import STORE_FAILED, Orders
from dfah._runtime.spec import RunSpec, listed_names
from dfah._runtime.workers import DEFAULT_CONCURRENCY, new_worker_id
from dfah_protocol.errors import ConfigurationError, DFAHError, StoreError
from dfah_protocol.log import log
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.records.manifest import route_of
from dfah_protocol.records.suite import Suite
from dfah_storage.directory import DirectoryStore
from dfah_storage.plans import encode_suite
from dfah_worker.jobs import ServedAgent

# What an agent prints must not land among the results on our stdout.
_STDERR = 2
_WATCH_S = 0.02
_RESTARTS_PER_WORKER = 10


class _Processes:
    def __init__(self, orders: Orders, count: int) -> None:
        self._orders = orders
        self._count = count
        self._restarts_left = _RESTARTS_PER_WORKER * count
        self.alive: dict[str, subprocess.Popen[bytes]] = {}

    def _start_one(self) -> None:
        orders = msgspec.structs.replace(self._orders, worker_id=new_worker_id())
        # In its own session, so that Ctrl-C reaches only us. It exits when its stdin closes.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "dfah._runtime.private_worker"],
            stdin=subprocess.PIPE,
            stdout=_STDERR,
            start_new_session=True,
        )
        self.alive[orders.worker_id] = process
        if process.stdin is not None:
            with suppress(BrokenPipeError):
                process.stdin.write(msgspec.json.encode(orders) + b"\n")
                process.stdin.flush()

    def _reap(self) -> list[int]:
        ended = [name for name, process in self.alive.items() if process.poll() is not None]
        return [_finish(self.alive.pop(name)) for name in ended]

    def _judge(self, code: int) -> DFAHError | None:
        if code == STORE_FAILED:
            return StoreError(f"a worker cannot write to {self._orders.store}; see its line above")
        self._restarts_left -= 1
        if code == 2 or self._restarts_left < 0:
            return ConfigurationError(f"worker processes cannot run (exit code {code}); see above")
        log.warning("worker_died", exit_code=code, action="restarting")
        return None

    async def work(self, drain: asyncio.Event) -> None:
        failure = None
        while not drain.is_set() and failure is None:
            while len(self.alive) < self._count:
                self._start_one()
            await asyncio.sleep(_WATCH_S)
            for code in self._reap():
                failure = failure or self._judge(code)
        for process in self.alive.values():
            process.terminate()
        while self.alive:
            await asyncio.sleep(_WATCH_S)
            self._reap()
        if failure is not None:
            raise failure

    def kill(self) -> None:
        for process in self.alive.values():
            process.kill()
            _finish(process)


def _finish(process: subprocess.Popen[bytes]) -> int:
    if process.stdin is not None:
        with suppress(BrokenPipeError):
            process.stdin.close()
    return process.wait()


@asynccontextmanager
async def private_fleet(
    spec: RunSpec,
    agents: Mapping[str, ServedAgent],
    suites: Sequence[Suite],
    store: DirectoryStore,
    *,
    is_one_run: bool = True,
) -> AsyncIterator[Crew]:
    """`agents` are by reference. `store` is a run's folder, or else holds the runs of a study."""
    async with private_nats() as (nats, folder), open_jetstream(nats) as queue:
        own = [getattr(served.agent, "suite", None) for served in agents.values()]
        suite_files = []
        for number, suite in enumerate(suites):
            if not any(suite is each for each in own):
                # Not in the run's folder, which never holds the inputs of a local run.
                (file := folder / f"suite-{number}").write_bytes(encode_suite(suite))
                suite_files.append(str(file))
        orders = Orders(
            routes={name: route_of(served.agent.manifest) for name, served in agents.items()},
            fixture_hashes={suite.fixture_hash for suite in suites},
            suite_files=suite_files,
            store=str(store.path),
            is_one_run=is_one_run,
            nats_url=nats.servers[0],
            nats_token=nats.token,
            concurrency=spec.concurrency or DEFAULT_CONCURRENCY,
            isolation=spec.isolation,
            scorers=list(listed_names(spec.scorers)),
            otel=spec.otel,
        )
        processes = _Processes(orders, spec.workers)
        try:
            yield Crew(queue, processes.work, lambda worker: worker not in processes.alive)
        finally:
            processes.kill()
