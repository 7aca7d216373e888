"""Finds open attempts whose ticket was lost, or whose worker was."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from dfah_coordinator.runs.view import RunView
from dfah_protocol.formats.journal import WriteOff
from dfah_protocol.formats.plan import Attempt
from dfah_storage.claims import WITHDRAWN, ClaimBatch, claimed_among, owners_of


@dataclass(frozen=True)
class Findings:
    unclaimed: list[Attempt]
    write_off: WriteOff | None
    # How many are claimed, and the holders of those whose claims were read.
    claimed: int
    owners: dict[Attempt, str]


class Sweeper:
    """Times claims on this process's own clock, so no two machines' clocks are ever compared.

    `is_gone` is for a local run, which knows for certain which of its workers are alive.
    """

    def __init__(
        self, view: RunView, grace_s: float, is_gone: Callable[[str], bool] | None = None
    ) -> None:
        self._view = view
        self._grace_s = grace_s
        self._is_gone = is_gone
        self._claimed_since: dict[Attempt, float] = {}
        self._owners: dict[Attempt, str] = {}

    def pause_timers(self, outage_s: float) -> None:
        """While the store was down for us, it was probably down for the workers too.

        The timers are not restarted: a store that fails now and then would never let one run out.
        """
        self._claimed_since = {each: at + outage_s for each, at in self._claimed_since.items()}

    def longest_claim_s(self, now: float) -> float:
        """For how long the oldest claim of the last sweep has been known."""
        return now - min(self._claimed_since.values(), default=now)

    async def sweep(
        self,
        attempts: list[Attempt],
        now: Callable[[], float],
        *,
        reads_all: bool,
        holding_results: Collection[str],
    ) -> Findings:
        """Look at these open attempts. What was known of any other is forgotten.

        The workers in `holding_results` wait for the store, so their time stands still.
        """
        run, size = self._view.run, self._view.plan.block_episodes
        since = {
            each: self._claimed_since[each] for each in attempts if each in self._claimed_since
        }
        newly_claimed = await claimed_among(run, size, [a for a in attempts if a not in since])
        self._claimed_since = since = since | dict.fromkeys(newly_claimed, now())
        timeout_s = self._view.plan.design.episode_timeout_s
        overdue = set()
        if timeout_s is not None:
            timeout_s += self._view.plan.hooks_s
            overdue = {each for each in since if now() - since[each] > timeout_s + self._grace_s}
        # A resume may have overtaken a withdrawal, which then left claims but wrote nothing off.
        resumed_at, release_of = self._view.ledger.resumed_at, self._view.history.release_of
        suspect = [
            each
            for each in since
            if reads_all or self._is_gone or each in overdue or release_of(each)[0] < resumed_at
        ]
        owners = await self._owners_of(suspect)
        withdrawn = {each for each, owner in owners.items() if owner == WITHDRAWN}
        for each in suspect:
            if each not in owners:  # It was a claim for a deleted run, and was taken back.
                del since[each]
                overdue.discard(each)
            elif owners[each] in holding_results:
                since[each] = now()
                overdue.discard(each)
        if self._is_gone is not None:
            overdue |= {each for each, owner in owners.items() if self._is_gone(owner)}
        unclaimed = [attempt for attempt in attempts if attempt not in since]
        return Findings(unclaimed, _write_off(overdue - withdrawn, withdrawn), len(since), owners)

    async def withdraw(self, attempts: list[Attempt], nonce: str) -> WriteOff | None:
        """Claim what no worker has, so that none can."""
        view = self._view
        run_id, size = view.journal.opening.run_id, view.plan.block_episodes
        untaken = [attempt for attempt in attempts if attempt not in self._owners]
        await ClaimBatch(view.folder, run_id, size, untaken, WITHDRAWN, nonce).settle()
        # This also finds those of a coordinator that died before it wrote them off.
        owners = await self._owners_of(attempts)
        return _write_off(set(), {each for each, owner in owners.items() if owner == WITHDRAWN})

    async def _owners_of(self, attempts: list[Attempt]) -> dict[Attempt, str]:
        unread = [attempt for attempt in attempts if attempt not in self._owners]
        view = self._view
        run_id, size = view.journal.opening.run_id, view.plan.block_episodes
        known = self._owners | await owners_of(view.run, run_id, size, unread)
        self._owners = {attempt: known[attempt] for attempt in attempts if attempt in known}
        return self._owners


def _write_off(interrupted: set[Attempt], withdrawn: set[Attempt]) -> WriteOff | None:
    if not interrupted and not withdrawn:
        return None
    return WriteOff(tuple(sorted(interrupted)), tuple(sorted(withdrawn)))
