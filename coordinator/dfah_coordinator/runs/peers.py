"""Shares the open runs among the coordinators of a store.

All of this is a hint, since any number of coordinators may drive a run at once. So in doubt a
coordinator drives: it leaves a run alone only while another says that it is driving it.
"""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping
from hashlib import blake2b
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from dfah_coordinator.runs.backlog import AgentBacklog
from dfah_protocol import messages

ANNOUNCE_S = 1.0
_SILENCE_S = 3.5 * ANNOUNCE_S
# How long the coordinator that a run falls to has to open it, before another does.
_OPENING_S = 5.0

_Count = Annotated[int, Meta(ge=0)]


class Driven(Struct, frozen=True, array_like=True):
    """What the other coordinators need to know of a run, so as not to read it."""

    # An index into the announcement's agents.
    agent: _Count
    backlog: _Count
    demand: _Count | None
    takes_turns: bool


class Announcement(Struct, frozen=True):
    coordinator: str
    agents: list[AgentBacklog] = []
    # By the id of a run's marker, which no run in another store has. None if it only tries to.
    runs: dict[str, Driven | None] = {}
    leaving: bool = False


class Elsewhere(NamedTuple):
    """A run that another coordinator drives."""

    agent: AgentBacklog
    run: Driven


def marker_id(marker: str) -> str:
    return blake2b(marker.encode(), digest_size=8).hexdigest()


def _rank(coordinator: str, name: str) -> bytes:
    """A run falls to the highest, so one that comes or goes moves only its own part of the runs."""
    return blake2b(f"{coordinator}/{name}".encode(), digest_size=8).digest()


class Peers:
    def __init__(self, own_id: str, on_change: Callable[[], None]) -> None:
        self.own_id = own_id
        self._on_change = on_change
        self._heard: dict[str, tuple[float, Announcement]] = {}
        self._undriven_since: dict[str, float] = {}
        self._touched: set[str] = set()
        # These three are by run name, and as of the last `divide`.
        self.elsewhere: dict[str, Elsewhere] = {}
        self.to_start: set[str] = set()
        self.to_leave: set[str] = set()

    def hear(self, body: bytes) -> None:
        heard = messages.decode(body, Announcement)
        if heard is None or heard.coordinator == self.own_id:
            return
        if any(run and run.agent >= len(heard.agents) for run in heard.runs.values()):
            return
        is_new = self._heard.pop(heard.coordinator, None) is None
        if not heard.leaving:
            self._heard[heard.coordinator] = (_now(), heard)
        if is_new or heard.leaving:
            self._on_change()

    def divide(self, listed: Mapping[str, Collection[str]]) -> set[str]:
        """Decide who drives each open run. Returns those that another has just let go of."""
        now = _now()
        self._heard = {key: each for key, each in self._heard.items() if now - each[0] < _SILENCE_S}
        peers = [announcement for _, announcement in self._heard.values()]
        undriven_since, touched = {}, set()
        self.elsewhere, self.to_start, self.to_leave = {}, set(), set()
        for name, markers in listed.items():
            own_rank = _rank(self.own_id, name)
            above = [each for each in peers if _rank(each.coordinator, name) > own_rank]
            ids = [marker_id(marker) for marker in markers] if peers else []
            if any(each in peer.runs for peer in peers for each in ids):
                touched.add(name)
            if found := _driver_among(peers, ids):
                self.elsewhere[name] = found
            if _driver_among(above, ids):
                self.to_leave.add(name)
                continue
            since = undriven_since[name] = self._undriven_since.get(name, now)
            if not above or (found is None and now - since >= _OPENING_S):
                self.to_start.add(name)
        let_go = self._touched - touched
        self._undriven_since, self._touched = undriven_since, touched
        return let_go


def _driver_among(peers: Iterable[Announcement], marker_ids: list[str]) -> Elsewhere | None:
    for peer in peers:
        for each in marker_ids:
            if run := peer.runs.get(each):
                return Elsewhere(peer.agents[run.agent], run)
    return None


def _now() -> float:
    return asyncio.get_running_loop().time()
