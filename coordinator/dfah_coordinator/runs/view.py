"""Keeps a ledger up to date with the store."""

from collections import defaultdict
from collections.abc import Callable
from typing import Self

from dfah_coordinator.evidence.reading import SealedTally, open_run
from dfah_coordinator.runs.ledger import Ledger
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.journal import Entry
from dfah_protocol.formats.pack import Outcome
from dfah_storage import keys
from dfah_storage.journal import Journal
from dfah_storage.packs import StrayPackError, open_pack
from dfah_storage.plans import HashedPlan
from dfah_storage.run_folder import TRUST_S, RunFolder
from dfah_storage.store import Store


class RunView:
    """One process's knowledge of a run. It may lag behind the store, but is never wrong."""

    def __init__(self, run: Store, stored: HashedPlan, journal: Journal) -> None:
        self.run = run
        self.stored = stored
        self.plan = stored.plan
        self.journal = journal
        # Every write goes through this, so that none brings a deleted run back.
        trust_s = TRUST_S if journal.opening.local else 0.0
        self.folder = journal.folder = RunFolder(run, journal.opening.run_id, trust_s)
        # Packs of another run that lie in this one's folder.
        self.stray_packs: set[str] = set()
        self.ledger = Ledger(stored.plan)
        self.history = self.ledger.history
        # Told of each result once, as it is counted.
        self.on_result: Callable[[Outcome], None] = lambda _outcome: None
        # What was read to seal the run, if it was sealed through this view.
        self.sealed_tally: SealedTally | None = None
        self._seen_packs: defaultdict[int, set[str]] = defaultdict(set)
        # Blocks where a result may have arrived for an attempt that was written off.
        self._blocks_to_recheck: set[int] = set()
        self._apply_new_entries()
        self.recheck_interrupted()

    @classmethod
    async def open(cls, run: Store) -> Self:
        """The plan and the journal. Results are not counted until `refresh`."""
        return cls(run, *await open_run(run))

    async def append(self, entry: Entry, at_us: int) -> bool:
        """False if someone else appended first, in which case refresh and decide again."""
        appended = await self.journal.append(entry, at_us)
        self._apply_new_entries()
        return appended

    async def refresh_journal(self) -> None:
        try:
            await self.journal.catch_up()
        except ArtifactError:
            await self.folder.confirm()  # The entry may be that of a run which took the name.
            raise
        finally:
            self._apply_new_entries()

    async def refresh(self) -> int:
        """Read what is new, and return the number of results among it."""
        await self.refresh_journal()
        return await self.refresh_results()

    async def refresh_results(self) -> int:
        """`refresh`, for a caller that has just read the journal."""
        counted = self.ledger.result_count
        blocks = sorted(self.ledger.open_blocks() | self._blocks_to_recheck)
        for block in blocks:
            await self._gather(block)
            self._blocks_to_recheck.discard(block)
            self.ledger.finished_prefix()  # So that it holds no more than a block of results.
        await self._gather_again_for_prefix()
        wanted = self.ledger.open_blocks()
        wanted.add(self.history.released_episodes // self.plan.block_episodes)
        for block in self._seen_packs.keys() - wanted:
            del self._seen_packs[block]
        return self.ledger.result_count - counted

    def recheck_interrupted(self) -> None:
        """Have the next refresh look for late results too."""
        size = self.plan.block_episodes
        self._blocks_to_recheck |= {attempt.episode // size for attempt in self.history.interrupted}

    async def _gather_again_for_prefix(self) -> None:
        """The ledger keeps no results, so a prefix that starts anew has them read again."""
        while (prefix := self.ledger.finished_prefix()) and prefix.lacks_results:
            group, block = prefix.groups, prefix.episodes // self.plan.block_episodes
            self._seen_packs.pop(block, None)
            await self._gather(block)
            is_same = self.ledger.finished_prefix() is prefix and prefix.groups == group
            if is_same and prefix.lacks_results:
                raise ArtifactError(f"a pack has been removed from {keys.pack_block(block)}")

    def _apply_new_entries(self) -> None:
        for record in self.journal.records[self.history.entries :]:
            self.ledger.apply(record.entry)

    async def _gather(self, block: int) -> None:
        seen = self._seen_packs[block]
        names = [key for key in await self.run.keys(keys.pack_block(block)) if key not in seen]
        for key, stored in zip(names, await self.run.get_each(names), strict=True):
            if stored is None and key not in await self.run.keys(keys.pack_block(block)):
                continue  # It was a stray, and has been removed.
            try:
                outcomes = open_pack(key, stored, self.journal.opening.run_id)
            except StrayPackError:
                self.stray_packs.add(key)
                continue
            for outcome in outcomes:
                if not self.history.is_released(outcome.attempt):
                    await self._catch_up_with(key, outcome)
                if self.ledger.record(outcome):
                    self.on_result(outcome)
            seen.add(key)

    async def _catch_up_with(self, key: str, outcome: Outcome) -> None:
        # Another coordinator may have released it since the journal was read.
        await self.refresh_journal()
        if not self.history.is_released(outcome.attempt):
            raise ArtifactError(f"{key} holds episode {outcome.episode}, which was never released")
