"""Group commit: results that finish during one write go into the next."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from dfah_protocol.formats.pack import Outcome
from dfah_protocol.messages import Topic
from dfah_protocol.queue import Queue
from dfah_protocol.waiting import Wakeup, task_group
from dfah_storage import keys
from dfah_storage.packs import Pack, build_pack, encode_outcome
from dfah_worker.service.admission import AdmittedRun
from dfah_worker.service.retries import RetryPolicy


class Committer:
    def __init__(self, queue: Queue, retries: RetryPolicy, on_commit: Callable[[], None]) -> None:
        self._queue = queue
        self._retries = retries
        self._on_commit = on_commit
        self._waiting: defaultdict[tuple[AdmittedRun, int], list[bytes]] = defaultdict(list)
        self._packed: dict[Pack, tuple[AdmittedRun, int]] = {}
        self._transcripts: dict[tuple[AdmittedRun, str], bytes] = {}
        self._wakeup = Wakeup()
        self.uncommitted = 0

    def add(self, run: AdmittedRun, outcome: Outcome) -> None:
        if (extras := outcome.extras) and extras.transcript is not None:
            self._transcripts[run, keys.transcript(outcome.attempt)] = extras.transcript
            outcome = replace(outcome, extras=replace(extras, transcript=None))
        self._waiting[run, outcome.episode // run.block_episodes].append(encode_outcome(outcome))
        self.uncommitted += 1
        self._wakeup.set()

    async def run(self) -> None:
        while True:
            await self._wakeup.wait()
            await self.flush()

    async def flush(self) -> None:
        """Write everything that has finished. Not to be called while `run` is running."""
        self._pack_waiting()
        if self._transcripts:  # First, so that a sealed run has all of them.
            async with task_group() as writes:
                for run, key in self._transcripts:
                    writes.start_soon(self._write_transcript, run, key)
        async with task_group() as writes:
            for pack in self._packed:
                writes.start_soon(self._write, pack)

    def unwritten(self) -> list[tuple[str, Pack]]:
        """The packs that the store never took, each with its run's id."""
        self._pack_waiting()
        return [(run.setup.run_id, pack) for pack, (run, _) in self._packed.items()]

    def _pack_waiting(self) -> None:
        # A pack is built once, so that a retry writes the same bytes under the same name.
        for (run, block), outcomes in self._waiting.items():
            self._packed[build_pack(run.setup.run_id, block, outcomes)] = (run, len(outcomes))
        self._waiting.clear()

    async def _write_transcript(self, run: AdmittedRun, key: str) -> None:
        write = partial(run.store.create_checked, key, self._transcripts[run, key])
        await self._retries.keep_trying(write)
        del self._transcripts[run, key]

    async def _write(self, pack: Pack) -> None:
        run, outcomes = self._packed[pack]
        await self._retries.keep_trying(lambda: run.store.create_checked(pack.key, pack.stored))
        del self._packed[pack]
        self.uncommitted -= outcomes
        self._on_commit()
        await self._queue.broadcast(Topic.WAKE, run.setup.run_name.encode())
