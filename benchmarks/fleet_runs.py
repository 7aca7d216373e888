"""Submitted runs: on MinIO, with 32 worker processes, and with two coordinators."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.commands import AGENT, DFAH, Command, cpu_s, memory_mb, work, workplace
from benchmarks.counting_relay import CountingRelay
from benchmarks.local_runs import COMPLETE, steady_rate
from benchmarks.peers import Figures
from support.fleet import Fleet
from support.minio_server import BUCKET, MinioServer, bucket_environment
from support.nats_server import NatsServer


@contextmanager
def _fleet(folder: Path, store: str, env: dict[str, object]) -> Iterator[tuple[Fleet, int]]:
    nats = NatsServer(folder)
    nats.start()
    fleet = Fleet(folder, nats.url, store, env)
    try:
        yield fleet, nats.process.pid
    finally:
        for process in fleet.processes:
            process.kill()
            process.wait()
        nats.stop()


def _submit(fleet: Fleet) -> float:
    words = [DFAH, "submit", *AGENT, "--name", "run", "--wait"]
    return Command(words, fleet.folder, fleet.env).wait(expect=COMPLETE).seconds


def minio(scratch: Path) -> Figures:
    folder, episodes = workplace(scratch, "minio"), 6000
    server = MinioServer(folder)
    server.start()
    to_coordinator, to_workers = CountingRelay(server.port), CountingRelay(server.port)
    try:
        with _fleet(folder, f"s3://{BUCKET}/runs", work(episodes) | server.env) as (fleet, _):
            coordinator = fleet.coordinator(env=bucket_environment(to_coordinator.endpoint))
            for _ in range(2):
                relayed = bucket_environment(to_workers.endpoint)
                fleet.worker("--concurrency", 128, agent=AGENT[1], env=relayed)
            fleet.ready(*fleet.processes)
            before = cpu_s(coordinator.pid), cpu_s(server.process.pid)
            seconds = _submit(fleet)
            coordinator_s = cpu_s(coordinator.pid) - before[0]
            minio_s = cpu_s(server.process.pid) - before[1]
    finally:
        server.stop()
    requests = to_coordinator.counts() + to_workers.counts()
    return {
        "rate": episodes / seconds,
        **{kind: requests[kind] / episodes for kind in ("put", "get", "list")},
        "coordinator_requests": to_coordinator.counts().total() / episodes,
        "coordinator_cpu_ms": 1000 * coordinator_s / episodes,
        "minio_cpu_ms": 1000 * minio_s / episodes,
    }


def many_workers(scratch: Path) -> Figures:
    """32 workers with 128 slots each, and episodes of four seconds."""
    folder, workers, slots, episode_s = workplace(scratch, "many"), 32, 128, 4
    episodes = 10 * workers * slots
    env = work(episodes, 1000 * episode_s)
    with _fleet(folder, str(folder / "store"), env) as (fleet, nats_pid):
        coordinator = fleet.coordinator()
        for _ in range(workers):
            fleet.worker("--concurrency", slots, agent=AGENT[1])
        fleet.ready(*fleet.processes)
        before = cpu_s(coordinator.pid), cpu_s(nats_pid)
        _submit(fleet)
        return {
            "slots": workers * slots,
            "coordinator_cpu_ms": 1000 * (cpu_s(coordinator.pid) - before[0]) / episodes,
            "nats_cpu_ms": 1000 * (cpu_s(nats_pid) - before[1]) / episodes,
            "coordinator_mb": memory_mb(coordinator.pid, "VmHWM"),
            "share": steady_rate(folder / "store" / "run") / (workers * slots / episode_s),
        }


def _busiest_cpu_ms(scratch: Path, coordinators: int) -> float:
    folder, runs, episodes = workplace(scratch, f"coordinators-{coordinators}"), 20, 3000
    with _fleet(folder, str(folder / "store"), work(episodes)) as (fleet, _):
        names = [fleet.submit("--name", f"run-{n}", agent=AGENT[1]) for n in range(runs)]
        pids = [fleet.coordinator().pid for _ in range(coordinators)]
        fleet.ready(*fleet.processes)
        before = list(map(cpu_s, pids))
        fleet.worker("--concurrency", 512, agent=AGENT[1])
        for name in names:
            if (status := fleet.report(name)["status"]) != "complete":
                raise SystemExit(f"{name} ended as {status}")
        used_s = max(cpu_s(pid) - then for pid, then in zip(pids, before, strict=True))
    return 1000 * used_s / (runs * episodes)


def two_coordinators(scratch: Path) -> Figures:
    """Two cores cannot fill a coordinator, so its capacity is read from its CPU for an episode."""
    return {"alone_ms": _busiest_cpu_ms(scratch, 1), "shared_ms": _busiest_cpu_ms(scratch, 2)}
