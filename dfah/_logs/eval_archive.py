"""The zip archive that holds an Inspect `.eval` log."""

import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zstandard

from dfah._files.json_stream import MAX_VALUE_CHARACTERS
from dfah._files.text import FileError, shown

# A log that Inspect has not finished has only the second.
_HEADERS = ("header.json", "_journal/start.json")
# Inspect compresses with this method, which `zipfile` knows only from Python 3.14.
_ZSTANDARD = 93
# The end of an entry's local header gives the lengths of the name and the extras that follow.
_LOCAL_HEADER = struct.Struct("<26xHH")


def _bytes_of(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    if entry.compress_type != _ZSTANDARD or archive.fp is None:
        with archive.open(entry) as file:
            return file.read(entry.file_size + 1)
    archive.fp.seek(entry.header_offset)
    archive.fp.seek(sum(_LOCAL_HEADER.unpack(archive.fp.read(_LOCAL_HEADER.size))), 1)
    packed = archive.fp.read(entry.compress_size)
    reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
    if zlib.crc32(data := reader.read(entry.file_size)) != entry.CRC:
        raise ValueError("its checksum is wrong")
    return data


def _read(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Any:
    name = shown(entry.filename)
    if max(entry.file_size, entry.compress_size) > MAX_VALUE_CHARACTERS:
        raise FileError(path, None, f"{name} is over the limit of {MAX_VALUE_CHARACTERS >> 20} MiB")
    try:
        return json.loads(_bytes_of(archive, entry))
    except (ValueError, RuntimeError, struct.error, zstandard.ZstdError) as error:
        raise FileError(path, None, f"{name} is damaged: {error}") from None


def read_header(path: Path, archive: zipfile.ZipFile) -> dict[str, Any]:
    for name in _HEADERS:
        entry = archive.NameToInfo.get(name)
        if entry is not None and isinstance(header := _read(path, archive, entry), dict):
            return header
    cause = "this archive has no header.json, so it is not an Inspect log; unpack it"
    raise FileError(path, None, cause)


def read_samples(path: Path, archive: zipfile.ZipFile) -> Iterator[tuple[str, Any]]:
    # A sample that was written again is there twice, and the later one counts.
    for name, entry in archive.NameToInfo.items():
        if not (name.startswith("samples/") and name.endswith(".json")):
            continue
        if name.endswith("/skeleton.json"):
            cause = "its samples are chunked; write it as JSON with `inspect log convert --to json`"
            raise FileError(path, None, cause)
        if "_epoch_" in name.rpartition("/")[2]:
            yield name, _read(path, archive, entry)
