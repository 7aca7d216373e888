"""Packs: results of one block of one run, compressed together and named by their hash."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import zstandard

from dfah_protocol.canonical import bytes_hash
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.pack import PACK_FORMAT, Outcome, PackContents
from dfah_storage import keys
from dfah_storage.store import Store

_LARGEST_PACK_BYTES = 1 << 30


class StrayPackError(ArtifactError):
    """A whole pack of another run, such as one that came late for a deleted run of this name."""

    def __init__(self, key: str) -> None:
        super().__init__(f"{key} was added: it belongs to another run")
        self.key = key


class Pack(NamedTuple):
    key: str
    stored: bytes


encode_outcome = msgspec.msgpack.Encoder().encode
_decode_contents = msgspec.msgpack.Decoder(PackContents).decode


def build_pack(run_id: str, block: int, encoded_outcomes: Sequence[bytes]) -> Pack:
    contents = (PACK_FORMAT, run_id, [msgspec.Raw(outcome) for outcome in encoded_outcomes])
    stored = zstandard.compress(msgspec.msgpack.encode(contents), 1)
    return Pack(keys.pack(block, bytes_hash(stored)), stored)


def pack_hash(key: str) -> str:
    return key.rpartition("/")[2].removesuffix(keys.PACK_SUFFIX)


def open_pack(key: str, stored: bytes | None, run_id: str) -> list[Outcome]:
    if stored is None:
        raise ArtifactError(f"{key} is missing")
    if bytes_hash(stored) != pack_hash(key):
        raise ArtifactError(f"{key} was changed or added: its bytes do not match its name")
    try:
        if zstandard.frame_content_size(stored) > _LARGEST_PACK_BYTES:
            raise ValueError("it unpacks to more than 1 GiB")
        contents = _decode_contents(zstandard.decompress(stored))
    except (ValueError, zstandard.ZstdError) as error:
        raise ArtifactError(f"{key} is not a pack that this release reads: {error}") from None
    if contents.format != PACK_FORMAT:
        raise ArtifactError(f"{key} has format {contents.format}; upgrade dfah-fleet")
    if contents.run_id != run_id:
        raise StrayPackError(key)
    return contents.outcomes


async def read_packs(run: Store, run_id: str, names: Sequence[str]) -> dict[str, list[Outcome]]:
    """The outcomes in each pack, after checking its hash and its run."""
    stored = await run.get_each(names)
    return {key: open_pack(key, value, run_id) for key, value in zip(names, stored, strict=True)}
