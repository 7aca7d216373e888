"""The live workers, as their heartbeats describe them."""

import asyncio
from collections.abc import Callable

from dfah_coordinator.runs.shares import Shares
from dfah_protocol import messages
from dfah_protocol.canonical import canonical_json
from dfah_protocol.messages import HEARTBEAT_S, Offer, Presence, Topic
from dfah_protocol.queue import Queue
from dfah_protocol.records.manifest import Manifest, build_of, differing_fields, route_of

_SILENCE_S = 4 * HEARTBEAT_S
ROLLCALL_S = 0.3


def _brief(value: object) -> str:
    text = canonical_json(value).decode()
    return text if len(text) <= 40 else text[:14] + "..."


class Roster:
    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self._heard: dict[str, tuple[float, Presence]] = {}
        self._on_change = on_change
        self.shares = Shares()

    async def follow(self, queue: Queue) -> None:
        """Start listening. Workers answer within about ROLLCALL_S."""
        await queue.listen(Topic.WORKERS, self._hear)
        await queue.broadcast(Topic.ROLLCALL)

    def _hear(self, body: bytes) -> None:
        if (presence := messages.decode(body, Presence)) is None:
            return
        before = self._heard.pop(presence.worker, None)
        if not presence.leaving:
            self._heard[presence.worker] = (asyncio.get_running_loop().time(), presence)
        if before is None or before[1] != presence:
            self._on_change()

    def live(self) -> list[Presence]:
        oldest = asyncio.get_running_loop().time() - _SILENCE_S
        self._heard = {name: heard for name, heard in self._heard.items() if heard[0] >= oldest}
        return [presence for _, presence in self._heard.values()]

    def serving(self, route: str) -> list[tuple[Presence, Offer]]:
        return [
            (presence, offer)
            for presence in self.live()
            for offer in presence.offers
            if offer.route == route
        ]

    def slots(self, route: str) -> int:
        return sum(presence.slots for presence, _ in self.serving(route))

    def obstacle(self, run_name: str, manifest: Manifest) -> str | None:
        """What a run waits for, if no live worker can serve it."""
        if serving := self.serving(route_of(manifest)):
            refusals = [presence.refusals.get(run_name) for presence, _ in serving]
            if not all(refusals):
                return None
            return f"a worker that can serve it; {serving[0][0].worker} cannot: {refusals[0]}"
        builds = [offer.build for presence in self.live() for offer in presence.offers]
        if not builds:
            return "a worker: none is live; start `dfah worker` with this run's agent"
        wanted = build_of(manifest)
        nearest = min(builds, key=lambda build: len(differing_fields(wanted, build)))
        differences = ", ".join(
            f"{name} (run {_brief(wanted.get(name))}, worker {_brief(nearest.get(name))})"
            for name in differing_fields(wanted, nearest)
        )
        return f"a worker: no live worker matches this build; the nearest differs in {differences}"
