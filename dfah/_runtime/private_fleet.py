"""The worker processes of `--workers N`."""

import asyncio
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import msgspec

from dfah._runtime.private_nats import private_nats
from dfah._runtime.private_worker import STORE_FAILED, WorkerConfig
from dfah._runtime.workers import LocalWorkers
from dfah_protocol.errors import ConfigurationError, DFAHError, StoreError
from dfah_protocol.log import log
from dfah_protocol.options import RunOptions, listed_names
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.records.suite import Suite
from dfah_storage.directory import DirectoryStore
from dfah_storage.plans import encode_suite
from dfah_worker.agents.served import ServedAgent
from dfah_worker.service.hosting import DEFAULT_CONCURRENCY, new_worker_id

# What an agent prints must not land among the results on our stdout.
_STDERR = 2
_WATCH_S = 0.02
_RESTARTS_PER_WORKER = 10


class _Processes:
    def __init__(self, config: WorkerConfig, count: int) -> None:
        self._config = config
        self._count = count
        self._restarts_left = _RESTARTS_PER_WORKER * count
        self.alive: dict[str, subprocess.Popen[bytes]] = {}

    def _start_one(self) -> None:
        config = msgspec.structs.replace(self._config, worker_id=new_worker_id())
        # In its own session, so that Ctrl-C reaches only us. It exits when its stdin closes.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "dfah._runtime.private_worker"],
            stdin=subprocess.PIPE,
            stdout=_STDERR,
            start_new_session=True,
        )
        self.alive[config.worker_id] = process
        if process.stdin is not None:
            with suppress(BrokenPipeError):
                process.stdin.write(msgspec.json.encode(config) + b"\n")
                process.stdin.flush()

    def _reap(self) -> list[int]:
        ended = [name for name, process in self.alive.items() if process.poll() is not None]
        return [_finish(self.alive.pop(name)) for name in ended]

    def _judge(self, code: int) -> DFAHError | None:
        if code == STORE_FAILED:
            return StoreError(f"a worker cannot write to {self._config.store}; see its line above")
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
    options: RunOptions,
    agents: Sequence[ServedAgent],
    suites: Sequence[Suite],
    store: DirectoryStore,
    *,
    is_one_run: bool,
) -> AsyncIterator[LocalWorkers]:

    async with private_nats() as (nats, folder), open_jetstream(nats) as queue:
        own = [served.agent.suite for served in agents]
        suite_files = []
        for number, suite in enumerate(suites):
            if not any(suite is each for each in own):
                # Not in the run's folder, which never holds the inputs of a local run.
                (file := folder / f"suite-{number}").write_bytes(encode_suite(suite))
                suite_files.append(str(file))
        config = WorkerConfig(
            routes={str(served.reference): served.route for served in agents},
            fixture_hashes={suite.fixture_hash for suite in suites},
            suite_files=suite_files,
            store=str(store.path),
            is_one_run=is_one_run,
            nats_url=nats.servers[0],
            nats_token=nats.token,
            concurrency=options.concurrency or DEFAULT_CONCURRENCY,
            isolation=options.isolation,
            scorers=list(listed_names(options.scorers)),
            otel=options.otel,
        )
        processes = _Processes(config, options.workers)
        try:
            yield LocalWorkers(queue, processes.work, lambda worker: worker not in processes.alive)
        finally:
            processes.kill()
