"""A run's numbered, hash-chained log.

An entry is created only if its number is free, so of two writers that decided from the same
history exactly one is heard. The other rereads and decides again.
"""

from typing import NamedTuple

import msgspec

from dfah_protocol.canonical import bytes_hash, canonical_json, content_hash
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.base import require_format
from dfah_protocol.formats.journal import JOURNAL_FORMAT, Entry, JournalRecord, Open, format_of
from dfah_storage import keys
from dfah_storage.store import Store

_ENTRIES_PER_READ = 256
_decode = msgspec.json.Decoder(JournalRecord).decode


class Head(NamedTuple):
    """Where the next entry goes."""

    number: int
    previous: str


def _encode_record(record: JournalRecord) -> bytes:
    fields = msgspec.to_builtins(record)
    del fields["sha256"]
    return canonical_json({**fields, "sha256": content_hash(fields)}) + b"\n"


def _is_intact(stored: bytes) -> bool:
    fields = msgspec.json.decode(stored, type=dict)
    # Compared in place, since the seal of a large run takes many megabytes.
    is_canonical = stored.endswith(b"\n") and canonical_json(fields) == memoryview(stored)[:-1]
    return is_canonical and fields.pop("sha256", None) == content_hash(fields)


def decode_record(number: int, stored: bytes) -> JournalRecord:
    key = keys.journal_entry(number)
    try:
        require_format(key, stored, JOURNAL_FORMAT)
        record = _decode(stored) if _is_intact(stored) else None
    except ValueError as error:
        raise ArtifactError(f"{key} is damaged: {error}") from None
    if record is None or record.number != number:
        raise ArtifactError(f"{key} was changed: it does not match its own hash and number")
    return record


def skim_record(number: int, stored: bytes) -> JournalRecord | None:
    """For listings. It checks the entry's own hash, but not that its JSON is canonical."""
    content, _, ending = stored.rpartition(b',"sha256":"')  # The key that sorts last.
    if ending != bytes_hash(content + b"}").encode() + b'"}\n':
        return None
    try:
        record = _decode(stored)
    except (ValueError, RecursionError):
        return None
    return record if record.number == number and 1 <= record.format <= JOURNAL_FORMAT else None


async def read_record(run: Store, number: int) -> JournalRecord | None:
    stored = await run.get(keys.journal_entry(number))
    return None if stored is None else decode_record(number, stored)


class Journal:
    """One process's copy of the journal."""

    def __init__(self, run: Store) -> None:
        self.folder = run
        self.records: list[JournalRecord] = []
        self.head = Head(0, "")

    @property
    def opening(self) -> Open:
        entry = self.records[0].entry
        if not isinstance(entry, Open):
            raise ArtifactError(f"{keys.journal_entry(0)} does not open a run")
        return entry

    async def catch_up(self) -> None:
        """Read the entries that others have appended."""
        batch = 1
        while True:
            numbers = range(self.head.number, self.head.number + batch)
            found = await self.folder.get_each([keys.journal_entry(n) for n in numbers])
            for number, stored in zip(numbers, found, strict=True):
                if stored is None:
                    return
                self._take(number, stored)
            batch = min(2 * batch, _ENTRIES_PER_READ)

    async def append(self, entry: Entry, at_us: int) -> bool:
        """False if another entry took the number first. The copy then holds that one."""
        record = JournalRecord(format_of(entry), self.head.number, self.head.previous, at_us, entry)
        ours = _encode_record(record)
        stored = await self.folder.create_checked(keys.journal_entry(record.number), ours)
        self._take(record.number, stored)
        return stored == ours

    def _take(self, number: int, stored: bytes) -> None:
        if number < self.head.number:  # Another task took it while this one waited for the store.
            return
        record = decode_record(number, stored)
        if record.previous != self.head.previous:
            raise ArtifactError(
                f"{keys.journal_entry(record.number)} does not follow from the entry before it; "
                "one of the two was replaced"
            )
        self.records.append(record)
        self.head = Head(record.number + 1, bytes_hash(stored))
