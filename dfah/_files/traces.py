"""Reads files of traces: protobuf or JSON, plain or compressed. Content decides, not names."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Container, Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import msgspec
import zstandard

from dfah._files.text import MAX_FILE_BYTES, FileError, line_at
from dfah_tracing.exports import as_otlp
from dfah_tracing.exports.others import file_kind
from dfah_tracing.exports.requests import PARTIAL
from dfah_tracing.otlp import Decoder, OtlpError, OtlpTooLargeError, unreadable_span
from dfah_tracing.runs import Unavailable
from dfah_tracing.spans import Span

_FORMATS = (
    "give OTLP traces as protobuf or JSON lines, as the Collector's file exporter writes, "
    "or the JSON of Jaeger, Tempo, Langfuse or the Python SDK"
)
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda file: gzip.GzipFile(fileobj=file),
    b"\x28\xb5\x2f\xfd": lambda file: zstandard.ZstdDecompressor().stream_reader(
        file, read_across_frames=True
    ),
}
# Protobuf also starts with a line feed, and its first length may happen to be a brace.
_JSON_START = re.compile(rb'\s*(\[\s*)?(\{\s*("[\w.$@ -]+"\s*:|\})|"\{)|\s*\[\s*\]\s*\Z')
_INDENTED = re.compile(rb"\s*[\[{] *\r?\n")
_LINE = re.compile(rb"[^\r\n]+")
# The console exporter's spans follow one another, among whatever else the program printed.
_PRINTED_SPAN = re.compile(r'\{\s*"name": ?"(?:[^"\\\n]|\\.)*+",\s*"context": ?\{')
_TRACE_ID = re.compile(r'"trace_?id": ?"(?:0x)?([0-9a-f]{32})"', re.IGNORECASE)


def read_spans(path: Path, decoder: Decoder, warn: Callable[[str], None]) -> Iterator[Span]:
    for span in _spans(path, decoder, warn):
        yield _partial(span.trace_id) if PARTIAL in span.attributes else span


def _partial(trace_id: str) -> Span:
    return unreadable_span(trace_id, Unavailable.PARTIAL_RUN.value)


def _cut_traces(fragment: str, read: Container[str]) -> Iterator[Span]:
    """Marks the traces that lose a span with this piece of a record."""
    return map(_partial, {found for found in _TRACE_ID.findall(fragment) if found in read})


def _spans(path: Path, decoder: Decoder, warn: Callable[[str], None]) -> Iterator[Span]:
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
    is_json = _JSON_START.match(data)
    if is_json and _is_one_value(data):
        try:
            yield from (span for each in _parts(data) for span in decoder.json(as_otlp(each)))
        except OtlpError as error:
            raise _refusal(path, None, error) from None
    elif _is_printed(data):
        yield from _printed_spans(path, data.decode(errors="replace"), decoder, warn)
    elif is_json:
        yield from _json_lines(path, data, decoder, warn)
    else:
        yield from _binary_spans(path, data, decoder)


def _binary_spans(path: Path, data: bytes, decoder: Decoder) -> Iterator[Span]:
    try:
        for message in _framed(data) if data.startswith(b"\0") else [data]:
            is_json = _JSON_START.match(message)
            yield from decoder.json(message) if is_json else decoder.protobuf(message)
    except OtlpError as error:
        kind = None if decoder.seen else file_kind(data)
        if data.strip():
            cause = OtlpError(f"it seems to be {kind}") if kind else error
            raise _refusal(path, None, cause) from None


def _refusal(path: Path, line: int | None, error: OtlpError) -> FileError:
    remedy = "split it" if isinstance(error, OtlpTooLargeError) else _FORMATS
    return FileError(path, line, f"{error}; {remedy}")


def _unpacked(file: io.BufferedReader) -> bytes:
    with file:
        start = file.peek(4)
        unpack = next((u for magic, u in _UNPACKERS.items() if start.startswith(magic)), None)
        source, data = unpack(file) if unpack else file, io.BytesIO()
        while chunk := source.read(2**20):
            if data.write(chunk) and data.tell() > MAX_FILE_BYTES:
                raise OtlpTooLargeError(f"it holds more than {MAX_FILE_BYTES >> 20} MiB")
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


def _is_one_value(data: bytes) -> bool:
    try:
        msgspec.json.decode(data, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def _parts(value: bytes) -> list[bytes]:
    """A list's items, so that one at a time is in memory as objects."""
    if not value.lstrip().startswith(b"["):
        return [value]
    return [bytes(each) for each in msgspec.json.decode(value, type=list[msgspec.Raw])]


def _is_printed(data: bytes) -> bool:
    start = data[: 2**20].decode(errors="replace")
    return "\0" not in start and bool(_PRINTED_SPAN.search(start))


def _printed_spans(
    path: Path, text: str, decoder: Decoder, warn: Callable[[str], None]
) -> Iterator[Span]:
    read, end, parse = set[str](), 0, json.JSONDecoder().raw_decode
    lost: list[str] = []
    for found, following in pairwise([*_PRINTED_SPAN.finditer(text), None]):
        assert found is not None
        if '"start_time"' in (between := text[end : found.start()]):
            lost.append(between)
        piece = text[found.start() : following.start() if following else len(text)]
        try:
            size = parse(piece)[1]
        except (ValueError, RecursionError):
            size = len(piece)
            lost.append(piece)
        else:
            try:
                spans = list(decoder.json(as_otlp(piece[:size].encode())))
            except OtlpError as error:
                raise _refusal(path, line_at(text, found.start()), error) from None
            read.update(span.trace_id for span in spans)
            yield from spans
        end = found.start() + size
    if '"name"' in text[end:] and text[end:].lstrip(", \r\n").startswith("{"):
        lost.append(text[end:])
    if lost:
        warn(f"{path}: {len(lost):,} of its spans are cut short or damaged, and were left out")
        yield from _cut_traces("".join(lost), read)


def _json_lines(
    path: Path, data: bytes, decoder: Decoder, warn: Callable[[str], None]
) -> Iterator[Span]:
    if _INDENTED.match(data):
        try:
            msgspec.json.decode(data, type=msgspec.Raw)
        except (ValueError, RecursionError) as error:
            raise FileError(path, None, f"{error}; export it again") from None
    read = set[str]()
    for position, found in enumerate(_LINE.finditer(data)):
        if not (line := found[0].removeprefix(codecs.BOM_UTF8).strip()):
            continue
        try:
            for span in decoder.json(as_otlp(line)):
                read.add(span.trace_id)
                yield span
        except OtlpError as error:
            number = len(data[: found.end()].splitlines())
            # An exporter that is still writing leaves its last line unfinished.
            if not position or found.end() < len(data) or _is_one_value(line):
                raise _refusal(path, number, error) from None
            warn(f"{path}, line {number}: the last line is cut short, so it was left out")
            yield from _cut_traces(line.decode(errors="replace"), read)
