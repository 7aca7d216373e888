"""A three-node NATS cluster, MinIO, a coordinator and three workers, each in its own network
namespace. A run must survive a partition and then the death of the stream's leader.

    PYTHONPATH=tests python -m system.cluster.trial [--nats-server PATH]
"""

import argparse
import asyncio
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from dfah._runtime.private_nats import find_nats_server
from dfah_protocol.errors import QueueError
from dfah_protocol.queue.connection import BROKER_ERRORS, connected
from dfah_protocol.queue.jetstream import STREAM
from dfah_protocol.queue.settings import NatsSettings
from support.fleet import Fleet
from support.judge import COST_USD, judge, money_flags, stored_packs
from support.minio_server import BUCKET, MinioServer
from support.processes import DFAH, environment, eventually
from support.scripted import AGENT
from system.cluster.network import Network, enter_sandbox

BROKERS = ("nats-1", "nats-2", "nats-3")
WORKERS = ("worker-1", "worker-2", "worker-3")
EPISODES = 3000
SPARE_CALLS = 100
PARTITION_S = 30


class Trial:
    def __init__(self, folder, nats_server):
        self.folder = folder
        self.nats_server = nats_server
        self.network = Network()
        self.processes = {}
        for machine in (*BROKERS, *WORKERS, "minio", "coordinator"):
            self.network.add(machine)
        self.urls = {name: f"nats://{self.network.addresses[name]}:4222" for name in BROKERS}
        script = {"SCRIPT_CASES": EPISODES // 3, "SCRIPT_SLEEP_S": 0.5, "SCRIPT_COST_USD": COST_USD}
        self.fleet = Fleet(folder, ",".join(self.urls.values()), f"s3://{BUCKET}/runs", script)

    def start(self, machine, *command):
        log = self.folder / f"{machine}.log"
        words = [*self.network.on(machine), *map(str, command)]
        with open(log, "ab") as output:
            settings = environment(self.fleet.env)
            process = subprocess.Popen(words, env=settings, stdout=output, stderr=output)
        process.log = log
        self.processes[machine] = process
        return process

    def start_fleet(self):
        addresses = self.network.addresses
        routes = ",".join(f"nats://{addresses[name]}:6222" for name in BROKERS)
        for name in BROKERS:
            cluster = ["--cluster_name", "trial", "--cluster", f"nats://{addresses[name]}:6222"]
            node = ["-n", name, "-a", addresses[name], "-js", "-sd", self.folder / name]
            self.start(name, self.nats_server, *node, *cluster, "--routes", routes)
        minio = MinioServer(self.folder / "minio", addresses["minio"], self.network.on("minio"))
        minio.start()
        self.processes["minio"] = minio.process
        os.environ.update(minio.env)
        worker = ["worker", "--agent", AGENT, "--concurrency", 8]
        # The stream starts with one copy, so that raising it to three is tried too.
        self.fleet.ready(first := self.start("coordinator", *DFAH, "coordinator"))
        first.terminate()
        first.wait()
        first.log.unlink()
        self.fleet.ready(
            self.start("coordinator", *DFAH, "coordinator", "--nats-replicas", 3, "--grace-s", 5),
            *(self.start(name, *DFAH, *worker) for name in WORKERS),
        )

    def stream_leader(self):
        """Once all three copies of the stream are up to date."""

        async def ask():
            with suppress(QueueError, *BROKER_ERRORS):
                async with connected(NatsSettings(tuple(self.urls.values()))) as connection:
                    cluster = (await connection.client.jetstream().stream_info(STREAM)).cluster
                    if sum(bool(copy.current) for copy in cluster.replicas or ()) == 2:
                        return cluster.leader
            return await asyncio.sleep(0.5)

        return eventually(lambda: asyncio.run(ask()), "a stream with three copies")

    def watch(self, what, is_over):
        """Print how the calls went until `is_over(new calls, seconds)`, and return them."""
        before = seen = len(self.fleet.calls())
        started = last_call = time.monotonic()
        longest_pause = 0.0
        while not is_over(calls := self.fleet.calls()[before:], time.monotonic() - started):
            now = time.monotonic()
            assert now - started < 300, f"stuck: {what}"
            if before + len(calls) > seen:
                seen, last_call = before + len(calls), now
            longest_pause = max(longest_pause, now - last_call)
            time.sleep(0.2)
        took = time.monotonic() - started
        print(f"{what}: {len(calls)} calls in {took:.0f} s, longest pause {longest_pause:.0f} s")
        return calls

    def all_workers_call(self, calls, _seconds=None):
        return {call.pid for call in calls[-100:]} == {self.processes[w].pid for w in WORKERS}

    def run(self):
        self.start_fleet()
        limits = ["--episode-timeout-s", 10, "--refill", 3, *money_flags(EPISODES + SPARE_CALLS)]
        run = self.fleet.submit(*limits)
        self.watch("all well", lambda calls, _: len(calls) >= 200)

        committed, cut_off = stored_packs(run), (self.stream_leader(), WORKERS[0])
        self.network.move(cut_off, "island")
        self.watch(f"{' and '.join(cut_off)} cut off", lambda _, seconds: seconds > PARTITION_S)
        self.network.move(cut_off, "mainland")
        self.watch("healed, until all three workers call", self.all_workers_call)

        leader = self.stream_leader()
        committed |= stored_packs(run)
        left = EPISODES - len(self.fleet.calls())
        assert left > 200, "the run ended before its second fault"
        self.processes[leader].kill()
        last = self.watch(f"leader {leader} killed", lambda calls, _: len(calls) >= left)
        assert self.all_workers_call(last), "a worker never came back"

        verdict = judge(run, self.fleet.calls, committed)
        assert verdict.status == "complete", verdict
        assert all(self.processes[name].poll() is None for name in (*WORKERS, "coordinator"))
        print(
            f"passed: {EPISODES} episodes verified, {verdict.calls} calls, "
            f"{verdict.interrupted} attempts written off, none dispatched twice"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    parser.add_argument("--nats-server", metavar="PATH", help="default: the one on PATH")
    nats_server = parser.parse_args().nats_server or find_nats_server()
    for name in list(os.environ):
        if name.startswith(("DFAH_", "OTEL_", "AWS_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    enter_sandbox()
    for program in ("ip", "minio", nats_server):
        if shutil.which(program) is None:
            parser.error(f"{program} was not found; the trial needs iproute2 and `make tools`")
    subprocess.run([nats_server, "--version"], check=True)
    folder = Path(tempfile.mkdtemp(prefix="dfah-cluster-"))
    print(f"logs, kept if it fails: {folder}")
    trial = Trial(folder, nats_server)
    trial.run()
    for process in trial.processes.values():
        process.kill()
        process.wait()
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
