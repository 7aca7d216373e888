"""The daily cap over all windows of a stream. Days are in UTC."""

from collections.abc import Iterable
from math import ceil
from typing import NamedTuple

from dfah_coordinator.planning.settings import worst_case_micros
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ConfigurationError, DFAHError
from dfah_protocol.formats.plan import Controls
from dfah_protocol.formats.window import Window
from dfah_protocol.log import log
from dfah_protocol.money import cap_micros, format_usd
from dfah_protocol.plan import Plan
from dfah_storage.store import Store

DAY_S = 86_400


class Charge(NamedTuple):
    """What a window's run spent or, until it is sealed, the most that it may."""

    micros: int
    sealed_at: float | None
    is_final: bool = False


async def charge_of(store: Store, window: Window) -> Charge:
    if window.run is None:
        return Charge(0, window.closed_at, is_final=True)
    try:
        view = await RunView.open(store.child(window.run))
        await view.refresh()
    except DFAHError:
        # It is removed, damaged or unreadable, so what it spent is unknown.
        return Charge(window.budget_micros or 0, window.closed_at)
    spent = view.ledger.spent_micros
    if view.history.seal is not None:
        return Charge(spent, view.journal.records[-1].at_us / 1e6, is_final=True)
    return Charge(max(spent, view.history.controls.budget_micros or 0), None)


def committed_today(charges: Iterable[Charge], now: float) -> int:
    """A run that is open across midnight counts in full on both days."""
    midnight = now // DAY_S * DAY_S
    return sum(c.micros for c in charges if c.sealed_at is None or c.sealed_at >= midnight)


def even_share(left_today: int, now: float, window_s: int) -> int:
    """For this window and each that will still close today."""
    return left_today // ceil((DAY_S - now % DAY_S) / window_s)


def window_budget(plan: Plan, controls: Controls, left_today: int | None) -> int | None:
    if left_today is None:
        return controls.budget_micros
    # No more than the run can use, so that the next window need not wait for this one's seal.
    return max(0, min(worst_case_micros(plan, controls), left_today))


def daily_cap(usd: float | None, replays: int, reservation_micros: int) -> int | None:
    if usd is None:
        log.warning("no_daily_cap", hint="give --daily-budget-usd and --max-episode-cost-usd")
        return None
    if not reservation_micros:
        raise ConfigurationError(
            "--daily-budget-usd needs the most that one episode can cost: "
            "give --max-episode-cost-usd"
        )
    if cap_micros(usd) < (group := replays * reservation_micros):
        raise ConfigurationError(
            f"--daily-budget-usd buys no whole group: {replays} replays reserve "
            f"{format_usd(group)}; raise it, or lower --max-episode-cost-usd"
        )
    return cap_micros(usd)
