"""The live workers, as their heartbeats describe them."""

import asyncio
from collections.abc import Callable
from math import inf

from dfah_coordinator.runs.shares import Shares
from dfah_protocol import messages
from dfah_protocol.builds import build_of, method_change, route_of
from dfah_protocol.canonical import canonical_json, differing_fields
from dfah_protocol.formats.note import UnableWorker
from dfah_protocol.messages import HEARTBEAT_S, Heartbeat, Offer, Topic
from dfah_protocol.obstacles import WORKER_REASONS, Obstacle, WaitReason, known_reason
from dfah_protocol.queue import Queue
from dfah_protocol.records.manifest import Manifest

_SILENCE_S = 4 * HEARTBEAT_S
_OVERDUE_S = 1.5 * HEARTBEAT_S
ROLLCALL_S = 0.3
# A build that differs in more than one of these is another agent, and no near miss.
_AGENT_FIELDS = frozenset({"adapter", "provider", "model"})


def _brief(value: object) -> str:
    text = canonical_json(value).decode()
    return text if len(text) <= 40 else text[:14] + "..."


def waiting_on(unable: UnableWorker) -> Obstacle:
    return Obstacle(
        known_reason(unable.reason) or WaitReason.REFUSED,
        f"a worker that can serve it; {unable.worker} cannot: {unable.cause}",
    )


def _now() -> float:
    return asyncio.get_running_loop().time()


def _refusal(heartbeat: Heartbeat, name: str, run_id: str) -> Obstacle | None:
    """Why this worker cannot serve the run."""
    if heartbeat.obstacle and not heartbeat.slots:
        return Obstacle(known_reason(heartbeat.obstacle_reason), heartbeat.obstacle)
    if heartbeat.refusals.get(name) and heartbeat.refused_ids.get(name, run_id) == run_id:
        return Obstacle(known_reason(heartbeat.refusal_reasons.get(name)), heartbeat.refusals[name])
    return None


class LiveWorkers:
    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        # Those that are leaving too, since they still finish what they have claimed.
        self._heard: dict[str, tuple[float, Heartbeat]] = {}
        self._on_change = on_change
        # By run name, when a worker last stopped refusing it.
        self._relented_at: dict[str, float] = {}
        self._corrected_at: dict[str, float] = {}
        self.shares = Shares()

    async def follow(self, queue: Queue) -> None:
        """Start listening. Workers answer within about ROLLCALL_S."""
        await queue.listen(Topic.WORKERS, self._hear)
        await queue.broadcast(Topic.ROLLCALL)

    def _hear(self, body: bytes) -> None:
        if (heartbeat := messages.decode(body, Heartbeat)) is None:
            return
        now = _now()
        before = self._heard.pop(heartbeat.worker, None)
        self._heard[heartbeat.worker] = (now, heartbeat)
        if before is not None and before[1] == heartbeat:
            return
        self._relented_at, self._corrected_at = (
            {name: at for name, at in times.items() if now - at < _SILENCE_S}
            for times in (self._relented_at, self._corrected_at)
        )
        if before is not None:
            self._relented_at |= dict.fromkeys(before[1].refusals.keys() - heartbeat.refusals, now)
        self._on_change()

    def heard(self) -> list[Heartbeat]:
        oldest = _now() - _SILENCE_S
        self._heard = {name: heard for name, heard in self._heard.items() if heard[0] >= oldest}
        return [heartbeat for _, heartbeat in self._heard.values()]

    def live(self) -> list[Heartbeat]:
        return [heartbeat for heartbeat in self.heard() if not heartbeat.leaving]

    def is_any_overdue(self, route: str) -> bool:
        """Whether a worker of this build has missed a heartbeat, but still counts as live."""
        serving = [heartbeat.worker for heartbeat, _ in self.serving(route)]
        return any(_now() - self._heard[worker][0] > _OVERDUE_S for worker in serving)

    def has_relented(self, name: str, since: float) -> bool:
        return self._relented_at.get(name, -inf) >= since

    def is_correction_due(self, name: str, run_id: str) -> bool:
        """Whether a worker that cannot find this run is to be told now that it exists."""
        due = [
            each.worker
            for each in self.live()
            if each.refused_ids.get(name) == run_id
            and each.refusal_reasons.get(name) == WaitReason.WRONG_STORE
            and _now() - self._corrected_at.get(each.worker, -inf) > HEARTBEAT_S
        ]
        self._corrected_at |= dict.fromkeys(due, _now())
        return bool(due)

    def holding_results(self, name: str, run_id: str) -> set[str]:
        """The workers that wait for the store to take what they have for this run."""
        return {
            each.worker
            for each in self.heard()
            if each.refused_ids.get(name) == run_id
            and each.refusal_reasons.get(name) == WaitReason.STORE
        }

    def unable(self, name: str, run_id: str, route: str) -> tuple[UnableWorker, ...]:
        """The workers of this build that cannot serve the run, or not with all of their slots."""
        found = []
        for heartbeat, _ in self.serving(route):
            own = heartbeat.obstacle and (heartbeat.obstacle_reason, heartbeat.obstacle)
            if trouble := _refusal(heartbeat, name, run_id) or own:
                reason = str(trouble[0] or WaitReason.REFUSED)
                found.append(UnableWorker(heartbeat.worker, reason, trouble[1]))
        return tuple(sorted(found, key=lambda each: each.worker))

    def is_refused_by_some(self, name: str, run_id: str, route: str) -> bool:
        """Whether workers that drop the run's tickets compete with workers that would play them."""
        pulling = [heartbeat for heartbeat, _ in self.serving(route) if heartbeat.slots]
        return len({_refusal(each, name, run_id) is None for each in pulling}) == 2

    def is_refused_by_all(self, name: str, run_id: str, route: str) -> bool:
        return all(_refusal(heartbeat, name, run_id) for heartbeat, _ in self.serving(route))

    def serving(self, route: str) -> list[tuple[Heartbeat, Offer]]:
        return [
            (heartbeat, offer)
            for heartbeat in self.live()
            for offer in heartbeat.offers
            if offer.route == route
        ]

    def slots(self, route: str) -> int:
        return sum(heartbeat.slots for heartbeat, _ in self.serving(route))

    def obstacle(self, name: str, manifest: Manifest, run_id: str = "") -> Obstacle | None:
        """What a run waits for, if no live worker can serve it."""
        route = route_of(manifest)
        if self.serving(route):
            if not self.is_refused_by_all(name, run_id, route):
                return None
            # A worker with the wrong store says nothing about the run itself.
            unable = self.unable(name, run_id, route)
            return waiting_on(min(unable, key=lambda each: each.reason in WORKER_REASONS))
        builds = [offer.build for heartbeat in self.live() for offer in heartbeat.offers]
        if not builds:
            text = "a worker: none is live; start `dfah worker` with this run's agent"
            return Obstacle(WaitReason.NO_WORKER, text)
        wanted = build_of(manifest)
        nearest = min(builds, key=lambda build: len(differing_fields(wanted, build)))
        if len(_AGENT_FIELDS.intersection(differing_fields(wanted, nearest))) > 1:
            return Obstacle(
                WaitReason.NO_WORKER,
                f"a worker: no live one serves this agent ({manifest.adapter}, {manifest.model}); "
                "start one, or wait for its pool to scale up",
            )
        differences = ", ".join(
            f"{name} (run {_brief(wanted.get(name))}, worker {_brief(nearest.get(name))})"
            for name in differing_fields(wanted, nearest)
        )
        cause = method_change(manifest, nearest) or f"the nearest differs in {differences}"
        return Obstacle(
            WaitReason.OTHER_BUILD, f"a worker: no live worker matches this build; {cause}"
        )
