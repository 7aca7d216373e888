"""A coordinator's latest word on what a run waits for."""

from msgspec import Struct

NOTE_FORMAT = 1


class UnableWorker(Struct, frozen=True):
    worker: str
    reason: str
    cause: str


class Note(Struct, frozen=True, omit_defaults=True):
    format: int
    waiting_for: str | None
    # A WaitReason. It is text here, so that a reason from a later release does not spoil the note.
    reason: str | None = None
    unable_workers: tuple[UnableWorker, ...] = ()
