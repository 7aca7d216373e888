"""Real processes are killed, frozen and cut off. The agent's own call log is the judge."""

import asyncio
import signal

import pytest

from dfah_coordinator.runs.view import RunView
from dfah_protocol import messages
from dfah_protocol.builds import route_of
from dfah_protocol.messages import Ticket
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.settings import NatsSettings
from dfah_storage.locations import open_store
from support.fleet import Fleet
from support.judge import COST_USD, judge, money_flags, stored_packs
from support.minio_server import BUCKET, started_minio
from support.processes import eventually

EPISODES = 24
SLOTS = 3
FREE_CALLS = 6


class Scene:
    """A run that is caught in the middle: some results are stored, and SLOTS calls are open."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.hold = fleet.folder / "hold"
        fleet.env |= {"SCRIPT_CASES": EPISODES // 3, "SCRIPT_COST_USD": COST_USD}

    def begin(self, *, timeout_s=300, cap=EPISODES, coordinator=()):
        self.hold.touch()
        self.coordinator = self.fleet.coordinator("--grace-s", 1, *coordinator)
        limits = ["--episode-timeout-s", timeout_s, "--refill", 2, *money_flags(cap)]
        self.run = self.fleet.submit(*limits)
        # Last, so that no timeout runs while a process starts or ends.
        self.worker = self.held_worker()
        self.await_calls(FREE_CALLS + SLOTS)
        self.committed = eventually(lambda: stored_packs(self.run), "a result")

    def held_worker(self):
        held = {"SCRIPT_HOLD": self.hold, "SCRIPT_FREE_CALLS": FREE_CALLS}
        return self.fleet.worker("--concurrency", SLOTS, env=held)

    def await_calls(self, count):
        eventually(lambda: len(self.fleet.calls()) >= count, f"{count} calls")

    def verdict(self):
        return judge(self.run, self.fleet.calls, self.committed)


@pytest.fixture
def scene(fleet):
    return Scene(fleet)


def logs(process, event):
    eventually(lambda: event in process.log.read_text(), f"{event} in {process.log.name}")


NOTHING_LOST = ("complete", EPISODES, 0, 0)
# Long enough for a busy machine to deliver a signal before the held episodes time out.
TIMEOUT_S = 6


def test_a_killed_worker_costs_its_open_episodes_and_refills_replace_them(scene):
    scene.begin(timeout_s=TIMEOUT_S, cap=EPISODES + 3 * SLOTS)

    scene.worker.kill()
    scene.fleet.worker()

    verdict = scene.verdict()
    assert verdict.status == "complete"
    assert verdict.interrupted >= SLOTS and verdict.calls >= EPISODES + SLOTS


def test_a_frozen_worker_that_wakes_after_the_seal_repeats_and_spoils_nothing(scene):
    scene.begin(timeout_s=TIMEOUT_S, cap=EPISODES + 3 * SLOTS)

    scene.worker.send_signal(signal.SIGSTOP)
    scene.fleet.worker()
    sealed = scene.verdict()
    scene.hold.unlink()
    scene.worker.send_signal(signal.SIGCONT)
    scene.worker.terminate()

    assert scene.worker.wait() == 0
    assert sealed.status == "complete" and sealed.interrupted >= SLOTS
    woken = scene.verdict()
    assert woken.calls == sealed.calls and woken.late_results >= SLOTS


def test_a_terminated_worker_loses_nothing(scene):
    scene.begin()

    scene.worker.terminate()
    scene.fleet.worker()
    scene.await_calls(EPISODES)
    scene.hold.unlink()

    assert scene.worker.wait() == 0
    assert scene.verdict() == NOTHING_LOST


def test_a_killed_coordinator_loses_nothing(scene):
    scene.begin()

    scene.coordinator.kill()
    scene.hold.unlink()
    scene.fleet.coordinator()

    assert scene.verdict() == NOTHING_LOST


def test_a_coordinator_takes_over_from_a_frozen_one_and_they_share_one_cap(scene):
    second = scene.fleet.coordinator()
    scene.begin(cap=EPISODES - 4)
    driving, other = sorted(
        (scene.coordinator, second), key=lambda each: "run_driving" not in each.log.read_text()
    )

    driving.send_signal(signal.SIGSTOP)
    logs(other, "run_driving")
    driving.send_signal(signal.SIGCONT)
    scene.hold.unlink()

    # Whole groups of three.
    assert scene.verdict() == ("partial", EPISODES - 6, 0, 0)


def test_a_wiped_broker_loses_nothing(scene, nats_server):
    scene.begin()

    nats_server.wipe()
    scene.hold.unlink()

    assert scene.verdict() == NOTHING_LOST


def test_a_bucket_that_is_down_for_a_while_loses_nothing(nats_server, tmp_path, monkeypatch):
    minio = started_minio(tmp_path / "minio")
    for name, value in minio.env.items():
        monkeypatch.setenv(name, value)
    try:
        with Fleet(tmp_path, nats_server.url, f"s3://{BUCKET}/runs") as fleet:
            scene = Scene(fleet)
            scene.begin()

            minio.stop()
            scene.hold.unlink()
            logs(scene.worker, "store_unavailable")
            logs(scene.coordinator, "store_unavailable")
            minio.start()

            assert scene.verdict() == NOTHING_LOST
    finally:
        minio.stop()


def test_episodes_that_outlast_the_ack_wait_are_called_and_charged_once(fleet):
    """Field case 14."""
    fleet.env |= {"SCRIPT_SLEEP_S": 5, "SCRIPT_COST_USD": COST_USD}
    workers = [fleet.worker("--concurrency", 8) for _ in range(2)]
    fleet.ready(fleet.coordinator("--nats-ack-wait-s", 1), *workers)

    run = fleet.submit(*money_flags(12))

    assert judge(run, fleet.calls) == ("complete", 12, 0, 0)
    assert {call.pid for call in fleet.calls()} == {worker.pid for worker in workers}


def test_bad_and_repeated_tickets_start_no_call_and_stop_no_worker(scene, nats_server):
    scene.begin(cap=EPISODES - 3)
    view = asyncio.run(RunView.open(open_store(scene.run)))
    name, run_id = scene.run.rpartition("/")[2], view.journal.opening.run_id
    malformed = [b"", b"\xff\x00", b"{}", b"[" * 100_000, b'{"format":2}']
    tickets = [
        Ticket(1, "../elsewhere", run_id, 1, 0),
        Ticket(1, "absent", run_id, 1, 0),
        Ticket(1, name, run_id, 1, EPISODES - 1),  # The cap never pays for it.
        Ticket(1, name, run_id, 1, 10**6),
        Ticket(1, name, run_id, 0, 0),
        Ticket(1, name, run_id, 999, 0),
        Ticket(1, name, run_id, 1, 0, 1),  # A refill that was never released.
        *[Ticket(1, name, run_id, 1, 0)] * 3,
    ]

    async def publish_and_see_them_taken():
        route = route_of(view.plan.manifest)
        async with open_jetstream(NatsSettings((nats_server.url,))) as queue:
            await queue.publish(route, [*malformed, *map(messages.encode, tickets)])
            scene.hold.unlink()
            while await queue.backlog(route):
                await asyncio.sleep(0.05)

    asyncio.run(publish_and_see_them_taken())

    assert scene.verdict() == ("partial", EPISODES - 3, 0, 0)
    assert scene.worker.poll() is None
    logs(scene.worker, "malformed")
    logs(scene.worker, "never released")
