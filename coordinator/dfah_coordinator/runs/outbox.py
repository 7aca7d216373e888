"""Messages about sealed runs. They wait in the store, so that a restart loses none."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import msgspec
from msgspec import Struct

from dfah_coordinator.evidence.reading import seal_root
from dfah_coordinator.runs.summary import Summary
from dfah_coordinator.runs.view import RunView
from dfah_protocol.canonical import content_hash
from dfah_protocol.formats.journal import Seal, Stop
from dfah_protocol.log import log
from dfah_protocol.waiting import SYSTEM, Sources, Wakeup, moment
from dfah_storage import keys
from dfah_storage.store import Store

MESSAGE_FORMAT = 1
# How long after its seal a message is still sent.
KEPT_S = 24 * 3600
_KEY = re.compile(rf"({re.escape(keys.OUTBOX)}/(\d{{1,12}})\.([0-9a-f]{{32}}))\.(json|sent)")


class Event(StrEnum):
    SEALED = "run.sealed"
    HALTED = "run.halted"
    GATE_FAILED = "run.gate_failed"


class Ending(Struct, frozen=True):
    run: str
    location: str
    suite: str
    agent: str
    plan_sha256: str
    root_sha256: str
    halt_reason: str | None
    summary: Summary


class Message(Struct, frozen=True):
    """It is stored as it is sent, and never decoded again."""

    format: int
    type: Event
    timestamp: datetime
    data: Ending


class Due(NamedTuple):
    """`id` follows from the seal and the event, so every coordinator gives the same."""

    id: str
    stem: str


def _events(summary: Summary) -> Iterator[Event]:
    yield Event.SEALED
    if summary.stop is Stop.HALTED:
        yield Event.HALTED
    if summary.verdict == "failed":
        yield Event.GATE_FAILED


class Outbox:
    def __init__(self, store: Store, events: Collection[Event], sources: Sources = SYSTEM) -> None:
        self._store = store
        self._events = events
        self._sources = sources
        self.wakeup = Wakeup()

    def _is_expired(self, sealed_s: int) -> bool:
        return self._sources.wall_clock() > sealed_s + KEPT_S

    async def add(self, name: str, view: RunView, summary: Summary) -> None:
        """Safe to repeat, as when a finished run is submitted again."""
        record, manifest = view.journal.records[-1], view.plan.manifest
        sealed_s = record.at_us // 10**6
        if not isinstance(record.entry, Seal) or self._is_expired(sealed_s):
            return
        ending = Ending(
            run=name,
            location=view.run.url,
            suite=f"{manifest.suite_id}@{manifest.suite_version}",
            agent=f"{manifest.adapter} ({manifest.model})",
            plan_sha256=view.stored.sha256,
            root_sha256=seal_root(record, record.entry),
            halt_reason=view.history.halt_reason if summary.stop is Stop.HALTED else None,
            summary=summary,
        )
        for event in (each for each in _events(summary) if each in self._events):
            key = f"{keys.OUTBOX}/{sealed_s}.{content_hash([ending.root_sha256, event])[:32]}.json"
            message = Message(MESSAGE_FORMAT, event, moment(record.at_us), ending)
            await self._store.create_checked(key, msgspec.json.encode(message))
        self.wakeup.set()

    async def due(self) -> list[Due]:
        """What has not been sent, the oldest first. What has expired is removed."""
        listed = await self._store.keys(keys.OUTBOX)
        found, due = set(listed), []
        for match in filter(None, map(_KEY.fullmatch, listed)):
            stem, sealed_s, message_id, _ = match.groups()
            is_unsent = f"{stem}.sent" not in found
            if self._is_expired(int(sealed_s)):
                # The message sorts before its mark, and so goes first.
                await self._store.delete(match[0])
                if is_unsent:
                    log.error("webhook_dropped", id=message_id, cause="not taken within a day")
            elif is_unsent:
                due.append(Due(message_id, stem))
        return due

    async def body_of(self, due: Due) -> bytes | None:
        """None if another coordinator has sent it meanwhile."""
        body, mark = await self._store.get_each([f"{due.stem}.json", f"{due.stem}.sent"])
        return body if mark is None else None

    async def mark_sent(self, due: Due) -> None:
        await self._store.create_checked(f"{due.stem}.sent", b"1")
