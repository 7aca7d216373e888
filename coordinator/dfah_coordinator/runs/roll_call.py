"""Asks the live coordinators and workers what they can do for a run."""

import asyncio
from typing import NamedTuple

from dfah_coordinator.runs.live_workers import ROLLCALL_S, LiveWorkers
from dfah_coordinator.runs.view import RunView
from dfah_protocol.builds import route_of
from dfah_protocol.messages import Heartbeat, Topic
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.plan import PreparedRun
from dfah_protocol.queue import Queue

# A busy process may miss one roll call.
_ROLLCALLS = 4
_NO_COORDINATOR = "a coordinator: none answers; start `dfah coordinator`"
_OTHER_STORE = "a coordinator: none serves this run; start `dfah coordinator` with this --store"


class Fleet(NamedTuple):
    # Their answers have no names, so they cannot be counted.
    has_coordinator: bool
    workers: list[Heartbeat]


async def call_the_roll(queue: Queue) -> Fleet:
    workers, answers = LiveWorkers(), list[bytes]()
    await queue.listen(Topic.COORDINATORS, answers.append)
    await workers.follow(queue)
    await asyncio.sleep(2 * ROLLCALL_S)
    return Fleet(bool(answers), workers.heard())


async def fleet_obstacle(name: str, view: RunView, queue: Queue) -> Obstacle | None:
    workers, asked, answers = LiveWorkers(), name.encode(), set[bytes]()
    await queue.listen(Topic.COORDINATORS, answers.add)
    await workers.follow(queue)
    await queue.broadcast(Topic.WAKE, asked)
    for _ in range(_ROLLCALLS):
        await queue.broadcast(Topic.ROLLCALL, asked)
        await asyncio.sleep(ROLLCALL_S)
        obstacles = []
        if asked not in answers:
            text = _OTHER_STORE if answers else _NO_COORDINATOR
            obstacles.append(Obstacle(WaitReason.NO_COORDINATOR, text))
        # A run that is ending needs no further worker.
        found = workers.obstacle(name, view.plan.manifest, view.journal.opening.run_id)
        if found and not view.history.is_cancelled:
            obstacles.append(found)
        if not obstacles:
            return None
    return Obstacle(obstacles[0].reason, "; and for ".join(each.text for each in obstacles))


async def workers_hold_inputs(prepared: PreparedRun, queue: Queue) -> bool:
    workers = LiveWorkers()
    await workers.follow(queue)
    await asyncio.sleep(ROLLCALL_S)
    serving = workers.serving(route_of(prepared.plan.manifest))
    if not serving:
        return prepared.suite_is_bound
    return all(prepared.suite.fixture_hash in offer.fixture_hashes for _, offer in serving)
