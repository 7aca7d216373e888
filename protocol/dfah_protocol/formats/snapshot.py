"""A snapshot: one response for each tool call, which every variant of a study is given."""

from functools import cached_property
from typing import Any, Literal

import msgspec
from msgspec import Struct

from dfah_protocol.canonical import bytes_hash, canonical_json, content_hash
from dfah_protocol.formats.recording import RecordedError


class SnapshotCall(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any]
    response: str


class SnapshotResponse(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    result: Any = None
    error: RecordedError | None = None


class SnapshotCase(Struct, frozen=True, forbid_unknown_fields=True):
    input_sha256: str
    calls: tuple[SnapshotCall, ...]


class Snapshot(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    dfah_snapshot_format: Literal[1]
    cases: dict[str, SnapshotCase]
    # Each under the hash of its content.
    responses: dict[str, SnapshotResponse]

    def __post_init__(self) -> None:
        if any(response_hash(response) != name for name, response in self.responses.items()):
            raise ValueError("a response is not the one that its hash names")
        if any(c.response not in self.responses for e in self.cases.values() for c in e.calls):
            raise ValueError("a call names a response that is missing")

    @cached_property
    def encoded(self) -> bytes:
        return canonical_json(msgspec.to_builtins(self)) + b"\n"

    @property
    def sha256(self) -> str:
        return bytes_hash(self.encoded)


def response_hash(response: SnapshotResponse) -> str:
    return content_hash(msgspec.to_builtins(response))
