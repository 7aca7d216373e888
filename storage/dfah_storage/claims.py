"""Claims: the durable mark that is made before each paid call, and never reassigned."""

from collections.abc import Iterable, Sequence

from dfah_protocol.errors import StoreError
from dfah_protocol.formats.claim import CLAIM_FORMAT, Claim, decode_claim
from dfah_protocol.formats.plan import Attempt
from dfah_storage import keys
from dfah_storage.store import Store

# The owner of claims that a coordinator makes so that no worker can.
WITHDRAWN = "withdrawn"
# A bucket may report a conflict with a write that then fails. The caller pauses after this many.
_FALSE_CONFLICTS = 5


class FalseConflictError(StoreError):
    """The store answers, but will neither take a claim nor show whose it is."""


class ClaimBatch:
    """One try at claiming some attempts. Its nonce must never be used for another."""

    def __init__(
        self,
        run: Store,
        run_id: str,
        block_episodes: int,
        attempts: Iterable[Attempt],
        owner: str,
        nonce: str,
    ) -> None:
        self._run = run
        self._mark = Claim(CLAIM_FORMAT, owner, nonce, run_id).encode()
        # Keyed by name, so that a repeated attempt cannot be won twice with the one nonce.
        self._undecided = {keys.claim(attempt, block_episodes): attempt for attempt in attempts}
        self.won: list[Attempt] = []

    async def settle(self) -> list[Attempt]:
        """Return the attempts that were won. After a StoreError, call it again."""
        for _ in range(_FALSE_CONFLICTS):
            if not self._undecided:
                break
            failure = None
            try:
                names = list(self._undecided)
                created = await self._run.create_each(names, self._mark)
                self.won += [
                    self._undecided.pop(name)
                    for name, is_ours in zip(names, created, strict=True)
                    if is_ours
                ]
            except StoreError as error:
                failure = error
            await self._read_back()
            if failure is not None and self._undecided:
                raise failure
        if self._undecided:
            raise FalseConflictError(
                f"{self._run.url} refuses {min(self._undecided)} as taken, but does not hold it"
            )
        return self.won

    async def _read_back(self) -> None:
        # Neither an error nor a conflict says whose claim is stored. Only the nonce does.
        names = list(self._undecided)
        for name, stored in zip(names, await self._run.get_each(names), strict=True):
            if stored is not None:
                attempt = self._undecided.pop(name)
                if stored == self._mark:
                    self.won.append(attempt)


async def claimed_among(
    run: Store, block_episodes: int, attempts: Sequence[Attempt]
) -> list[Attempt]:
    stored: set[str] = set()
    for block in sorted({attempt.episode // block_episodes for attempt in attempts}):
        stored.update(await run.keys(keys.claim_block(block)))
    return [attempt for attempt in attempts if keys.claim(attempt, block_episodes) in stored]


async def owners_of(
    run: Store, run_id: str, block_episodes: int, attempts: Sequence[Attempt]
) -> dict[Attempt, str]:
    """Who holds each claim that is there: a worker's id, WITHDRAWN, or "" if it cannot be read.

    A claim for a deleted run keeps every worker from the attempt, so it counts as WITHDRAWN.
    """
    marks = await run.get_each([keys.claim(attempt, block_episodes) for attempt in attempts])
    stored = zip(attempts, marks, strict=True)
    claims = {attempt: decode_claim(mark) for attempt, mark in stored if mark is not None}
    return {
        attempt: claim.owner if claim.run_id in ("", run_id) else WITHDRAWN
        for attempt, claim in claims.items()
    }
