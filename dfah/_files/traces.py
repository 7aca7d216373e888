"""Reads files of traces: protobuf or JSON, plain or compressed. Content decides, not names."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import msgspec
import zstandard

from dfah._files import FileError
from dfah_tracing.exports import as_otlp
from dfah_tracing.otlp import Decoder, OtlpError, OtlpTooLargeError
from dfah_tracing.spans import Span

LARGEST_FILE_BYTES = 512 * 2**20
_FORMATS = (
    "give OTLP traces as protobuf or JSON lines, as the Collector's file exporter writes, "
    "or the JSON of Jaeger or Tempo"
)
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"\x28\xb5\x2f\xfd": lambda file: zstandard.ZstdDecompressor().stream_reader(
        file, read_across_frames=True
    ),
}
# Protobuf also starts with a line feed, and its first length may happen to be a brace.
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*("[A-Za-z_]+"\s*:|\})')
_INDENTED = re.compile(rb"\s*[\[{] *\r?\n")
_LINE = re.compile(rb"[^\r\n]+")


def read_spans(path: Path, decoder: Decoder, warn: Callable[[str], None]) -> Iterator[Span]:
    try:
        data = _unpacked(path.open("rb"))
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        cause = getattr(error, "strerror", None) or "its compression is damaged or cut short"
        raise FileError(path, None, f"cannot be read: {cause}") from None
    except OtlpTooLargeError as error:
        raise FileError(path, None, f"{error}; split it") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    if _JSON_START.match(data):
        yield from _json_spans(path, data, decoder, warn)
        return
    try:
        for message in _framed(data) if data.startswith(b"\0") else [data]:
            is_json = _JSON_START.match(message)
            yield from decoder.json(message) if is_json else decoder.protobuf(message)
    except OtlpError as error:
        if data.strip():
            raise _refusal(path, None, error) from None


def _refusal(path: Path, line: int | None, error: OtlpError) -> FileError:
    remedy = "split it" if isinstance(error, OtlpTooLargeError) else _FORMATS
    return FileError(path, line, f"{error}; {remedy}")


def _unpacked(file: io.BufferedReader) -> bytes:
    with file:
        start = file.peek(4)
        unpack = next((u for magic, u in _UNPACKERS.items() if start.startswith(magic)), None)
        source, data = unpack(file) if unpack else file, io.BytesIO()
        while chunk := source.read(2**20):
            if data.write(chunk) and data.tell() > LARGEST_FILE_BYTES:
                raise OtlpTooLargeError(f"it holds more than {LARGEST_FILE_BYTES >> 20} MiB")
    return data.getvalue()


def _framed(data: bytes) -> Iterator[bytes]:
    """The file exporter puts each message's length before it, and may compress each alone."""
    at = 0
    while at < len(data):
        start, at = at + 4, at + 4 + int.from_bytes(data[at : at + 4])
        if at > len(data) or at == start:
            raise OtlpError("it is not OTLP, or it was cut short")
        try:
            yield _unpacked(io.BufferedReader(io.BytesIO(data[start:at])))
        except (OSError, EOFError, zlib.error, zstandard.ZstdError):
            raise OtlpError("its compression is damaged") from None


def _whole_documents(data: bytes) -> list[bytes] | None:
    """If the file is one JSON value, however it is indented: the requests in it."""
    try:
        if data.lstrip().startswith(b"["):
            return [bytes(each) for each in msgspec.json.decode(data, type=list[msgspec.Raw])]
        return [bytes(msgspec.json.decode(data, type=msgspec.Raw))]
    except (ValueError, RecursionError):
        return None


def _json_spans(
    path: Path, data: bytes, decoder: Decoder, warn: Callable[[str], None]
) -> Iterator[Span]:
    if (documents := _whole_documents(data)) is not None:
        try:
            yield from (span for document in documents for span in decoder.json(as_otlp(document)))
        except OtlpError as error:
            raise _refusal(path, None, error) from None
        return
    if _INDENTED.match(data):
        try:
            msgspec.json.decode(data, type=msgspec.Raw)
        except (ValueError, RecursionError) as error:
            raise FileError(path, None, f"{error}; export it again") from None
    for position, found in enumerate(_LINE.finditer(data)):
        if not (line := found[0].removeprefix(codecs.BOM_UTF8).strip()):
            continue
        try:
            yield from decoder.json(as_otlp(line))
        except OtlpError as error:
            number = len(data[: found.end()].splitlines())
            # An exporter that is still writing leaves its last line unfinished.
            if not position or found.end() < len(data) or _whole_documents(line):
                raise _refusal(path, number, error) from None
            warn(f"{path}, line {number}: the last line is cut short, so it was left out")
