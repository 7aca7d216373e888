"""The text of a user's file, however it was saved, and the limits that every reader shares."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log

MAX_FILE_BYTES = 512 * 2**20
MAX_DEPTH = 256
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep, which is the limit"

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_PACKED = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1\x15")
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]"  # Windows-1252 has no such characters.
    rb"|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]"  # Part of the file is UTF-8.
    rb"|[\x80-\xff]{4}"  # A word in another script.
    rb"|[a-z][\x83\x87\x88\x8a\x8e\x9f]|[a-z][\xa3\xa5\xb3\xb9\xbf][a-z]"  # Mac or Windows-1250.
)
_WORD_BREAK = re.compile(r"[\s_-]+|(?<=[a-z])(?=[A-Z])")


class FileError(ConfigurationError):
    """Names the file, the line if it is known, and the cause."""

    def __init__(self, path: Path, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)

    def __str__(self) -> str:
        path, line, cause = self.args
        return f"{path}, line {line}: {cause}" if line else f"{path}: {cause}"


def read_text(path: Path) -> str:
    """The file's text, with no byte-order mark and with \\n ending its lines."""
    text = _decode(path, _read_bytes(path)).lstrip("\ufeff").rstrip("\x1a")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if (position := text.find("\0")) >= 0:
        raise FileError(path, line_at(text, position), "this is not text; save it as UTF-8")
    return _unfenced(text)


def _unfenced(text: str) -> str:
    """Text that was pasted from a chat or a manual may keep its Markdown fence."""
    if text.startswith("```") and text.rstrip().endswith("\n```"):
        return text[text.index("\n") : text.rindex("```")]
    return text


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe reports no size.
            data = b"" if size > MAX_FILE_BYTES else file.read(size or MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
    if data.startswith(b"\x1f\x8b") and path.suffix.lower() == ".gz":
        data = _unzipped(path, data)
    if max(size, len(data)) > MAX_FILE_BYTES:
        raise FileError(path, None, f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB; split it")
    if data.startswith(_PACKED):
        raise FileError(path, None, "this is a workbook or an archive; save it as CSV or text")
    return data


def _unzipped(path: Path, data: bytes) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise FileError(path, None, "its compression is damaged or cut short") from None


def evident_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[:512:2].count(0), data[1:512:2].count(0)
    if max(even, odd) > max(len(data[:512]) // 8, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _decode(path: Path, data: bytes) -> str:
    encoding = evident_encoding(data)
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding or "utf-8", "replace").count("\n") + 1
    if encoding or _NOT_WESTERN.search(data):
        raise FileError(path, line, "the encoding of this text is unclear; save the file as UTF-8")
    log.warning("read_as_windows_1252", file=str(path), line=line)
    return data.decode("cp1252")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


@lru_cache(maxsize=1024)
def normal_name(name: str) -> str:
    """`Case ID`, `case-id`, `caseId` and `--case-id` are all `case_id`."""
    return _WORD_BREAK.sub("_", name.replace("\ufeff", "")).strip("_").lower()


def shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def suggestion(name: str, known: Iterable[str]) -> str:
    """The nearest of the known names as a question, or else all of them."""
    names = list(known)
    if close := get_close_matches(normal_name(name[:100]), names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"use one of {', '.join(names)}"
