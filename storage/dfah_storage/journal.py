"""A run's numbered, hash-chained log.

An entry is created only if its number is free, so of two writers that decided from the same
history exactly one is heard. The other rereads and decides again.
"""

from typing import NamedTuple

import msgspec

from dfah_protocol.canonical import bytes_hash, canonical_json, content_hash
from dfah_protocol.errors import ArtifactError
from dfah_storage import keys
from dfah_storage.entries import Entry, Open
from dfah_storage.plans import require_format
from dfah_storage.store import Store

JOURNAL_FORMAT = 1
_ENTRIES_PER_READ = 256


class Page(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An entry as stored. `previous` is the hash of the page before it."""

    format: int
    number: int
    previous: str
    at_us: int
    entry: Entry
    sha256: str = ""


class Head(NamedTuple):
    """Where the next entry goes."""

    number: int
    previous: str


def _encode_page(page: Page) -> bytes:
    fields = msgspec.to_builtins(page)
    del fields["sha256"]
    return canonical_json({**fields, "sha256": content_hash(fields)}) + b"\n"


def _decode_page(number: int, stored: bytes) -> Page:
    key = keys.journal_entry(number)
    try:
        page = None
        require_format(key, stored, JOURNAL_FORMAT)
        fields = msgspec.json.decode(stored, type=dict)
        is_canonical = canonical_json(fields) + b"\n" == stored
        if is_canonical and fields.pop("sha256", None) == content_hash(fields):
            page = msgspec.json.decode(stored, type=Page)
    except ValueError as error:
        raise ArtifactError(f"{key} is damaged: {error}") from None
    if page is None or page.number != number:
        raise ArtifactError(f"{key} was changed: it does not match its own hash and number")
    return page


async def read_page(run: Store, number: int) -> Page | None:
    stored = await run.get(keys.journal_entry(number))
    return None if stored is None else _decode_page(number, stored)


class Journal:
    """One process's copy of the journal."""

    def __init__(self, run: Store) -> None:
        self._run = run
        self.pages: list[Page] = []
        self.head = Head(0, "")

    @property
    def opening(self) -> Open:
        entry = self.pages[0].entry
        if not isinstance(entry, Open):
            raise ArtifactError(f"{keys.journal_entry(0)} does not open a run")
        return entry

    async def catch_up(self) -> None:
        """Read the entries that others have appended."""
        batch = 1
        while True:
            numbers = range(self.head.number, self.head.number + batch)
            for stored in await self._run.get_each([keys.journal_entry(n) for n in numbers]):
                if stored is None:
                    return
                self._take(stored)
            batch = min(2 * batch, _ENTRIES_PER_READ)

    async def append(self, entry: Entry, at_us: int) -> bool:
        """False if another entry took the number first. The copy then holds that one."""
        page = Page(JOURNAL_FORMAT, self.head.number, self.head.previous, at_us, entry)
        ours = _encode_page(page)
        stored = await self._run.create_checked(keys.journal_entry(page.number), ours)
        self._take(stored)
        return stored == ours

    def _take(self, stored: bytes) -> None:
        page = _decode_page(self.head.number, stored)
        if page.previous != self.head.previous:
            raise ArtifactError(
                f"{keys.journal_entry(page.number)} does not follow from the entry before it; "
                "one of the two was replaced"
            )
        self.pages.append(page)
        self.head = Head(page.number + 1, bytes_hash(stored))
