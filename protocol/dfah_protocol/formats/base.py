"""What the stored formats share."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from dfah_protocol.canonical import canonical_json, content_hash, to_plain
from dfah_protocol.errors import ArtifactError

_Stored = TypeVar("_Stored", bound=Struct)


class Stored(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A field with no default is always written."""


class _Versioned(Struct):
    format: int


def as_stored(record: object, shape: type[_Stored]) -> _Stored:
    """Take from a record the fields that the format has, and no others."""
    return msgspec.convert(record, shape, from_attributes=True)


def plain_fields(stored: object) -> Any:
    """As JSON values, but for times, which `canonical_json` writes in its own way."""
    return msgspec.to_builtins(stored, enc_hook=to_plain, builtin_types=(datetime,))


def json_line(stored: Struct) -> bytes:
    return canonical_json(plain_fields(stored)) + b"\n"


def stored_hash(record: object, shape: type[Struct]) -> str:
    return content_hash(plain_fields(as_stored(record, shape)))


def require_format(key: str, stored: bytes, supported: int) -> None:
    """Tell a JSON value written by a newer release from a damaged one."""
    try:
        found = msgspec.json.decode(stored, type=_Versioned).format
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not 1 <= found <= supported:
        raise ArtifactError(
            f"{key} has format {found} and this release reads format {supported}; "
            "upgrade dfah-fleet"
        )
