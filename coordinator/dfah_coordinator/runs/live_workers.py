"""The live workers, as their heartbeats describe them."""

import asyncio
from collections.abc import Callable

from dfah_coordinator.runs.shares import Shares
from dfah_protocol import messages
from dfah_protocol.builds import build_of, method_change, route_of
from dfah_protocol.canonical import canonical_json, differing_fields
from dfah_protocol.messages import HEARTBEAT_S, Heartbeat, Offer, Topic
from dfah_protocol.obstacles import Obstacle, WaitReason, known_reason
from dfah_protocol.queue import Queue
from dfah_protocol.records.manifest import Manifest

_SILENCE_S = 4 * HEARTBEAT_S
ROLLCALL_S = 0.3


def _brief(value: object) -> str:
    text = canonical_json(value).decode()
    return text if len(text) <= 40 else text[:14] + "..."


class LiveWorkers:
    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self._heard: dict[str, tuple[float, Heartbeat]] = {}
        self._on_change = on_change
        self.shares = Shares()

    async def follow(self, queue: Queue) -> None:
        """Start listening. Workers answer within about ROLLCALL_S."""
        await queue.listen(Topic.WORKERS, self._hear)
        await queue.broadcast(Topic.ROLLCALL)

    def _hear(self, body: bytes) -> None:
        if (heartbeat := messages.decode(body, Heartbeat)) is None:
            return
        before = self._heard.pop(heartbeat.worker, None)
        if not heartbeat.leaving:
            self._heard[heartbeat.worker] = (asyncio.get_running_loop().time(), heartbeat)
        if before is None or before[1] != heartbeat:
            self._on_change()

    def live(self) -> list[Heartbeat]:
        oldest = asyncio.get_running_loop().time() - _SILENCE_S
        self._heard = {name: heard for name, heard in self._heard.items() if heard[0] >= oldest}
        return [heartbeat for _, heartbeat in self._heard.values()]

    def serving(self, route: str) -> list[tuple[Heartbeat, Offer]]:
        return [
            (heartbeat, offer)
            for heartbeat in self.live()
            for offer in heartbeat.offers
            if offer.route == route
        ]

    def slots(self, route: str) -> int:
        return sum(heartbeat.slots for heartbeat, _ in self.serving(route))

    def obstacle(self, run_name: str, manifest: Manifest) -> Obstacle | None:
        """What a run waits for, if no live worker can serve it."""
        if serving := [heartbeat for heartbeat, _ in self.serving(route_of(manifest))]:
            if not all(each.refusals.get(run_name) for each in serving):
                return None
            first = serving[0]
            return Obstacle(
                known_reason(first.refusal_reasons.get(run_name)) or WaitReason.REFUSED,
                f"a worker that can serve it; {first.worker} cannot: {first.refusals[run_name]}",
            )
        builds = [offer.build for heartbeat in self.live() for offer in heartbeat.offers]
        if not builds:
            text = "a worker: none is live; start `dfah worker` with this run's agent"
            return Obstacle(WaitReason.NO_WORKER, text)
        wanted = build_of(manifest)
        nearest = min(builds, key=lambda build: len(differing_fields(wanted, build)))
        differences = ", ".join(
            f"{name} (run {_brief(wanted.get(name))}, worker {_brief(nearest.get(name))})"
            for name in differing_fields(wanted, nearest)
        )
        cause = method_change(manifest, nearest) or f"the nearest differs in {differences}"
        return Obstacle(
            WaitReason.OTHER_BUILD, f"a worker: no live worker matches this build; {cause}"
        )
