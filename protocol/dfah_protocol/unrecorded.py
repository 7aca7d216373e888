"""A replay strays if it makes a call that its recording lacks, and then gives no decision.

Its case is still measured. Otherwise the cases that diverge most would be the ones to drop out.
"""

from collections.abc import Iterable

from dfah_protocol.canonical import bytes_hash, content_hash
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.recording import NOT_RECORDED
from dfah_protocol.states import EpisodeStatus

NOT_RECORDED_HASH = content_hash(NOT_RECORDED)
_NOT_RECORDED_TEXT = NOT_RECORDED["error"].encode()


def output_hash_of(encoded: bytes) -> str:
    """Of a result in a trace. A framework may have wrapped our answer to an unrecorded call."""
    return NOT_RECORDED_HASH if _NOT_RECORDED_TEXT in encoded else bytes_hash(encoded)


def unrecorded_calls(outcome: Outcome) -> int:
    return sum(step.output_hash == NOT_RECORDED_HASH for step in outcome.steps())


def left_recording(outcome: Outcome) -> bool:
    if outcome.error_kind is None or outcome.lost or outcome.status is EpisodeStatus.CONTRACT_ERROR:
        return False
    return unrecorded_calls(outcome) > 0


def decisions_of(replays: Iterable[Outcome | None]) -> list[str | int]:
    """Of a measured group. A replay that strayed gets its number, which agrees with nothing."""
    return [
        each.decision if each and each.decision and each.error_kind is None else number
        for number, each in enumerate(replays)
    ]
