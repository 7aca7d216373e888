"""Opens a log, and tells its format from its content."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from dfah._files.json_stream import JsonStream
from dfah._files.text import FileError, evident_encoding, shown
from dfah._logs.episode_lines import episode_log, is_episode
from dfah._logs.eval_archive import read_header, read_samples
from dfah._logs.inspect_ai import inspect_log
from dfah._logs.records import BadRecord, Log
from dfah._logs.tau import tau2_log, tau_log

_KNOWN = (
    "import reads tau-bench and tau2-bench results, Inspect logs, and JSON Lines with the keys "
    "case, replay, decision, and calls or messages"
)
# The lists that hold a document's episodes, and one that repeats their scores.
_LONG_LISTS = ("samples", "simulations", "reductions")
_TRACE_KEYS = {"resourceSpans", "resource_spans", "batches", "spans", "traceID", "observations"}


@contextmanager
def _stream(path: Path) -> Iterator[JsonStream]:
    with path.open("rb") as file:
        data: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        encoding = evident_encoding(data.read(512)) or "utf-8"
        data.seek(0)
        with io.TextIOWrapper(data, encoding) as text:
            yield JsonStream(path, text)


def _outline(stream: JsonStream) -> dict[str, Any]:
    """The next object without its long lists, whether they come before or after the rest."""
    outline: dict[str, Any] = {}
    for key in stream.keys():  # noqa: SIM118
        if key in _LONG_LISTS and stream.peek() == "[":
            outline[key] = sum(1 for _ in stream.items())
        else:
            outline[key] = stream.value()
    return outline


def _items(path: Path, stream: JsonStream, wanted: str) -> Iterator[tuple[int, Any]]:
    for key in stream.keys():  # noqa: SIM118
        if key in _LONG_LISTS and stream.peek() == "[":
            yield from (item for item in stream.items() if key == wanted)
        else:
            stream.value()
    if stream.peek():
        raise FileError(path, stream.line, "more follows the log; give each log as its own file")


def _simulation_files(path: Path) -> Iterator[tuple[str, Any]]:
    """tau2-bench may keep each simulation in a file of its own, beside the results."""
    for each in sorted((path.parent / "simulations").glob("*.json")):
        with _stream(each) as stream:
            yield f"simulations/{each.name}", stream.value()


def _unknown(path: Path, first: Any) -> FileError:
    if not isinstance(first, dict):
        return FileError(path, None, f"it holds {shown(first)} where an object belongs; {_KNOWN}")
    seems = f"its keys are {shown(', '.join(first))}"
    if _TRACE_KEYS & first.keys() or first.keys() >= {"data", "total"}:
        seems = "this seems to be a trace, which `dfah shadow import` reads"
    elif "input" in first or "cases" in first:
        seems = "this seems to be a data set, which `dfah run --suite` reads"
    return FileError(path, None, f"{seems}; {_KNOWN}")


def _json_log(path: Path, stream: JsonStream, score: str | None) -> Log:
    if (start := stream.peek()) not in ("{", "["):
        cause = f"this is not JSON, since it starts with {start!r}" if start else "it is empty"
        raise FileError(path, stream.line if start else None, f"{cause}; {_KNOWN}")
    if start == "{":
        with _stream(path) as ahead:
            header = _outline(ahead)
        if isinstance(header.get("eval"), dict) and not is_episode(header):
            return inspect_log(path, header, _items(path, stream, "samples"), score)
        if "simulations" in header:
            return tau2_log(path, header, _items(path, stream, "simulations"))
        if "simulation_index" in header:
            return tau2_log(path, header, _simulation_files(path))
    records = stream.records()
    if (first := next(records, None)) is None:
        raise FileError(path, None, "it holds no episode")
    if isinstance(record := first[1], dict):
        if record.keys() >= {"task_id", "traj"}:
            return tau_log(path, chain([first], records))
        if is_episode(record):
            return episode_log(path, chain([first], records), score)
    raise _unknown(path, record)


@contextmanager
def open_log(path: Path, score: str | None) -> Iterator[Log]:
    """`score` names the score that is the outcome, in a format that may have several."""
    try:
        with path.open("rb") as file:
            is_archive = file.read(4) == b"PK\x03\x04"
        if is_archive:
            with zipfile.ZipFile(path) as archive:
                header = read_header(path, archive)
                yield inspect_log(path, header, read_samples(path, archive), score)
        else:
            with _stream(path) as stream:
                yield _json_log(path, stream, score)
    except BadRecord as error:
        raise FileError(path, None, str(error)) from None
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError) as e:
        raise FileError(path, None, f"the archive is damaged or cut short: {e}") from None
