"""What a run does next: release, wait or seal."""

from dfah_coordinator.runs.ledger import Ledger
from dfah_protocol.formats.journal import Release, Stop

_LARGEST_RELEASE = 4096


def forced_stop(ledger: Ledger) -> Stop | None:
    """Why nothing more may be released, whatever money and work are left."""
    history = ledger.history
    if history.is_cancelled:
        return Stop.CANCELLED
    if history.halt_reason is not None:
        return Stop.HALTED
    has_budget = history.controls.budget_micros is not None
    if has_budget and ledger.highest_cost_micros > history.controls.reservation_micros:
        return Stop.OVERRUN
    return None


def affordable_attempts(ledger: Ledger) -> int | None:
    """How many more reservations fit under the cap. None without a cap."""
    controls = ledger.history.controls
    if controls.budget_micros is None:
        return None
    free = controls.budget_micros - ledger.spent_micros - ledger.reserved_micros
    return max(0, free // max(1, controls.reservation_micros))


def next_release(ledger: Ledger, room: int) -> Release | None:
    """The attempts to release now: about `room` of them, rounded up to whole groups.

    Refills go first, since each may rescue a group that is already mostly paid for.
    """
    if room <= 0 or forced_stop(ledger) is not None:
        return None
    plan, history = ledger.plan, ledger.history
    affordable = affordable_attempts(ledger)
    refills = ledger.wanted_refills(room if affordable is None else min(room, affordable))
    prefix = ledger.finished_prefix()
    ahead = None if prefix is None else prefix.most_released_groups
    limits = (plan.groups, history.controls.max_groups, ahead)
    left = min(limit for limit in limits if limit is not None) - history.released_groups
    groups = min(-((len(refills) - room) // plan.design.replays), max(0, left))
    if affordable is not None:
        groups = min(groups, (affordable - len(refills)) // plan.design.replays)
    if not groups and not refills:
        return None
    reservation = history.controls.reservation_micros
    return Release(history.released_groups, groups, reservation, tuple(refills))


def decide(ledger: Ledger, window: int) -> Release | Stop | None:
    """Release, seal for this reason, or wait (None). `window` bounds the open attempts."""
    room = max(1, window) - ledger.open_count
    # Waiting for a quarter of the window keeps the journal short.
    if 4 * room >= window and (release := next_release(ledger, min(room, _LARGEST_RELEASE))):
        return release
    if ledger.open_count:
        return None
    forced = forced_stop(ledger)
    if forced is Stop.CANCELLED or (forced is None and ledger.history.controls.waits_for_round):
        return forced
    if ledger.history.released_groups == ledger.plan.groups and not ledger.wanted_refills(1):
        return Stop.HALTED if forced is Stop.HALTED else Stop.FINISHED
    if (prefix := ledger.finished_prefix()) is not None and forced is not Stop.HALTED:
        if prefix.lacks_results:
            return None
        if prefix.groups == ledger.history.released_groups and prefix.verdict.passed is not None:
            return Stop.SETTLED
    return forced or Stop.BUDGET
