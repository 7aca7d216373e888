"""Tells when a command played nothing, because an earlier one had played the run."""

from dfah_coordinator.runs.decide import next_release
from dfah_coordinator.runs.view import RunView
from dfah_protocol.formats.journal import Release, Seal
from dfah_protocol.waiting import moment


async def reuse_warning(
    view: RunView, opened_at: int | None = None, *, remedy: str = "--fresh plays it again"
) -> str | None:
    """None if the command has played an episode of the run, or is going to.

    `opened_at` is the length of the journal when the command had opened the run; by default, now.
    """
    earlier = view.journal.records[:opened_at]
    played = max((each.number for each in earlier if isinstance(each.entry, Release)), default=None)
    if played is None:
        return None
    # New limits or a new policy give a new seal, so it is the first one that dates the results.
    sealed = next((each for each in earlier[played:] if isinstance(each.entry, Seal)), None)
    if sealed is None:
        return None
    if view.history.seal is None:
        await view.refresh()
        if next_release(view.ledger, 1) is not None:
            return None
    if any(isinstance(each.entry, Release) for each in view.journal.records[sealed.number :]):
        return None
    return (
        f"nothing was played: these results are from {moment(sealed.at_us):%Y-%m-%d %H:%M:%S} UTC, "
        f"and do not show any change since then; {remedy}"
    )
