"""Finds the transcripts of two replays of a case, to show them side by side."""

from dfah_coordinator.measures.alignment import Alignment
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.side_by_side import SideBySide, side_by_side
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Design
from dfah_storage import keys
from dfah_storage.store import Store
from dfah_storage.transcripts import read_transcript


def usual_pair(alignment: Alignment) -> tuple[int, int] | None:
    """A usual replay and the first that dissents. None if all did the same."""
    if len(alignment.lanes) < 2:
        return None
    return alignment.lanes[0].replays[0], alignment.lanes[1].replays[0]


async def read_side_by_side(
    run: Store, design: Design, group: Group, replays: tuple[int, int]
) -> SideBySide | None:
    """None if either replay has no transcript."""
    transcripts = []
    for replay in replays:
        if not 0 <= replay < len(group.replays):
            raise ConfigurationError(
                f"the case has no replay {replay}; its replays are 0 to {len(group.replays) - 1}"
            )
        if (outcome := group.replays[replay]) is not None:
            transcripts.append(await read_transcript(run, keys.transcript(outcome.attempt)))
    match transcripts:
        case [left, right] if left and right:
            return side_by_side(left, right, design.ignore_arguments)
    return None
