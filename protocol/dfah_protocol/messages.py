"""What travels over the queue. All of it is a hint: the store decides."""

import re
from enum import StrEnum, auto
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from dfah_protocol.formats.plan import Attempt

RUN_NAME = re.compile(r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}\Z")
HEARTBEAT_S = 2.0

_Index = Annotated[int, Meta(ge=0, lt=2**32)]
_Message = TypeVar("_Message")


class Topic(StrEnum):
    """Broadcasts. None is stored, and missing one only costs time."""

    WAKE = auto()  # The body is the name of a run whose folder has changed.
    WORKERS = auto()  # The body is a Heartbeat.
    # Asks everyone to answer now. The body may be the name of a run. A coordinator gives the id
    # of a run that a worker cannot find, to tell it that the run exists and its store is wrong.
    ROLLCALL = auto()
    COORDINATORS = auto()  # The body is that name if the sender serves the run, or else empty.
    PEERS = auto()  # A coordinator tells the others which runs it drives.


def spans_topic(inbox: str) -> str:
    """Where the spans of one worker's requests to a service are broadcast."""
    return f"spans.{inbox}"


class Ticket(Struct, frozen=True, gc=False, omit_defaults=True):
    """Invites a worker to claim one attempt. `release` is the journal entry that paid for it."""

    format: Literal[1]
    run: Annotated[str, Meta(pattern=RUN_NAME.pattern)]
    run_id: str
    release: _Index
    episode: _Index
    attempt_number: _Index = 0
    # The W3C trace context of the run, if it is traced.
    traceparent: str | None = None

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.episode, self.attempt_number)


class Offer(Struct, frozen=True):
    """One agent that a worker runs, and the suites whose inputs it holds."""

    route: str
    build: dict[str, Any]
    fixture_hashes: tuple[str, ...]


class Heartbeat(Struct, frozen=True):
    """A worker's heartbeat. `refusals` says why it cannot serve a run, by run name."""

    worker: str
    slots: Annotated[int, Meta(ge=0, le=1_000_000)]
    offers: tuple[Offer, ...]
    refusals: dict[str, str] = {}
    leaving: bool = False
    # The WaitReason of each refusal.
    refusal_reasons: dict[str, str] = {}
    # The id of each refused run, since a new run may have taken its name.
    refused_ids: dict[str, str] = {}
    # What hinders it whatever the run, and the WaitReason. If it can serve none, `slots` is 0.
    obstacle: str | None = None
    obstacle_reason: str | None = None


encode = msgspec.json.Encoder().encode


def decode(body: bytes, kind: type[_Message]) -> _Message | None:
    """The message, or None if it is malformed."""
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
