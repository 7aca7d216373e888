"""Group commit for one run: results that finish during one write go into the next."""

from collections import defaultdict

from msgspec.structs import replace

from dfah_protocol.formats.pack import Outcome
from dfah_storage import keys
from dfah_storage.packs import Pack, build_pack, encode_outcome
from dfah_storage.store import Store, for_each_key


class Committer:
    def __init__(self, folder: Store, run_id: str) -> None:
        self._folder = folder
        self._run_id = run_id
        self._waiting: defaultdict[int, list[bytes]] = defaultdict(list)
        # By key: each pack, and the number of results in it.
        self._packed: dict[str, tuple[Pack, int]] = {}
        self._transcripts: dict[str, bytes] = {}
        self.uncommitted = 0

    def add(self, block: int, outcome: Outcome) -> None:
        if (extras := outcome.extras) and extras.transcript is not None:
            self._transcripts[keys.transcript(outcome.attempt)] = extras.transcript
            outcome = replace(outcome, extras=replace(extras, transcript=None))
        self._waiting[block].append(encode_outcome(outcome))
        self.uncommitted += 1

    async def flush(self) -> None:
        """Write everything that has finished. After a StoreError, call it again."""
        packs = self.unwritten()
        if self._transcripts:  # First, so that a sealed run has all of them.
            await for_each_key(list(self._transcripts), self._write_transcript)
        if packs:
            await for_each_key([pack.key for pack in packs], self._write_pack)

    def unwritten(self) -> list[Pack]:
        # A pack is built once, so that a retry writes the same bytes under the same name.
        for block, outcomes in self._waiting.items():
            pack = build_pack(self._run_id, block, outcomes)
            self._packed[pack.key] = (pack, len(outcomes))
        self._waiting.clear()
        return [pack for pack, _ in self._packed.values()]

    def discard(self) -> None:
        """For a run that is gone. Not to be called during a flush."""
        for held in (self._waiting, self._packed, self._transcripts):
            held.clear()
        self.uncommitted = 0

    async def _write_transcript(self, key: str) -> None:
        await self._folder.create_checked(key, self._transcripts[key])
        del self._transcripts[key]

    async def _write_pack(self, key: str) -> None:
        await self._folder.create_checked(key, self._packed[key][0].stored)
        self.uncommitted -= self._packed.pop(key)[1]
