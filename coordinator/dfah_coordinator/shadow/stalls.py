"""What stops a stream: as its receiver finds it, and as a report finds it in the store."""

import traceback
from enum import StrEnum, auto
from typing import NamedTuple

from dfah_coordinator.shadow.batches import arrival_of, list_batches
from dfah_coordinator.shadow.latest import LONGEST_WAIT, STALL, read_latest
from dfah_coordinator.shadow.windows import read_windows
from dfah_protocol.errors import DFAHError, StoreError
from dfah_protocol.redaction import mask
from dfah_protocol.waiting import moment
from dfah_storage.store import Store


class StallReason(StrEnum):
    STORE = auto()
    REPAIR = auto()
    NO_RECEIVER = auto()


class Stall(NamedTuple):
    # A StallReason. It is text, so that a reason from a later release is still shown.
    reason: str
    text: str


def frames_of(error: Exception) -> str:
    """A traceback without the message, which might quote a span."""
    return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def stall_of(error: Exception) -> Stall:
    reason = StallReason.STORE if isinstance(error, StoreError) else StallReason.REPAIR
    if isinstance(error, DFAHError):
        return Stall(reason, mask("; ".join([str(error), *getattr(error, "__notes__", ())])))
    return Stall(reason, f"the receiver failed with {type(error).__name__}; see its log")


async def read_stall(stream: Store, now: float) -> Stall | None:
    noted: Stall | None = await read_latest(stream, STALL, Stall | None)
    if noted is not None:
        return noted
    # A receiver that is gone, or that cannot write, leaves no note.
    longest_s, batches = await read_latest(stream, LONGEST_WAIT, float), await list_batches(stream)
    if longest_s is None or not batches:
        return None
    closings = [w.closed_at for w in await read_windows(stream, 1) if w.closed_at <= now]
    since = max([arrival_of(batches[0]), *closings])
    if now - since <= longest_s:
        return None
    return Stall(
        StallReason.NO_RECEIVER,
        f"spans are waiting, but no window has closed since {moment(int(since * 1e6)):%F %R} UTC; "
        "start `dfah shadow serve`, or see its log",
    )
