"""Canonical JSON, and the SHA-256 identities made from it."""

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from hashlib import sha256
from math import isfinite
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from dfah_protocol.frozen import FrozenDict

_SCALARS = frozenset({str, int, bool, type(None)})
# The standard library's text is the canonical one. msgspec is several times faster and agrees with
# it, except on very small and very large floats: it writes 1e16 for 1e+16, and 0.00001 for 1e-05.
_encode_quickly = msgspec.json.Encoder(order="sorted").encode
# One pattern for both forms would be several times slower, since it could not skip to each `e`.
_may_hold_exponent = re.compile(rb"e(?<=[0-9]e)[-+]?[0-9]+(?:[,\]}]|\Z)").search
_encode = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, allow_nan=False, sort_keys=True, separators=(",", ":")
).encode
# OpenSSL takes longer to set a hash up than to hash a tool call.
_new_sha256 = sha256().copy


def to_plain(value: Any) -> Any:
    """Reduce a value to dicts, lists and scalars. ValueError if it has no stable JSON form."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is dict or kind is FrozenDict:
        members = {}
        for key, member in value.items():
            if type(key) is not str:
                key = _text_key(key)
            members[key] = member if type(member) in _SCALARS else to_plain(member)
        return members
    if kind is float:
        if not isfinite(value):
            raise ValueError("JSON has no NaN or infinity")
        return value
    if kind is list or kind is tuple:
        return [item if type(item) in _SCALARS else to_plain(item) for item in value]
    return to_plain(_simplify(value))


def _text_key(key: Any) -> str:
    if not isinstance(key, str):
        raise ValueError(f"JSON keys are text, not {type(key).__name__}")
    return str.__str__(key)


def fields_of(struct: msgspec.Struct) -> dict[str, Any]:
    """Without the unused ones of its `_optional` fields, so that older dumps keep their hashes."""
    fields = msgspec.structs.asdict(struct)
    for name in getattr(struct, "_optional", ()):
        if not fields[name]:
            del fields[name]
    return fields


def _simplify(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return fields_of(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, Decimal) and not value.is_finite():
        raise ValueError("JSON has no NaN or infinity")
    if isinstance(value, (PurePath, UUID, Decimal)):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, (bytes, bytearray, memoryview)):
        return list(value)
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if hasattr(type(value), "model_dump"):
            return _model_fields(value)
    raise ValueError(f"{type(value).__name__} has no stable JSON form")


def _model_fields(model: Any) -> Any:
    """A model's dump, as dfah-bench hashes it. Fields such as URLs need the model's own JSON."""
    dumped = model.model_dump()
    try:
        return to_plain(dumped)
    except ValueError as refusal:
        try:
            return _with_sorted_sets(dumped, model.model_dump(mode="json"))
        except Exception:
            raise refusal from None


def _with_sorted_sets(dumped: Any, as_json: Any) -> Any:
    """A set's order differs between processes, and its JSON no longer shows that it was one."""
    if isinstance(dumped, (set, frozenset)):
        return sorted(as_json, key=canonical_json)
    if isinstance(dumped, dict):
        members = map(_with_sorted_sets, dumped.values(), as_json.values())
        return dict(zip(as_json, members, strict=True))
    if isinstance(dumped, (list, tuple)):
        return list(map(_with_sorted_sets, dumped, as_json))
    return dumped if isinstance(dumped, float) else as_json  # Its JSON may turn NaN into null.


def encode_plain(plain: Any) -> bytes:
    """Canonical JSON of a value that `to_plain` has already reduced."""
    encoded = _encode_quickly(plain)
    if _may_hold_exponent(encoded) or encoded.find(b".0000") >= 0:
        return _encode(plain).encode()
    return encoded


def canonical_json(value: Any) -> bytes:
    return encode_plain(to_plain(value))


def content_hash(value: Any) -> str:
    return bytes_hash(canonical_json(value))


def bytes_hash(data: bytes) -> str:
    digest = _new_sha256()
    digest.update(data)
    return digest.hexdigest()


def differing_fields(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    return [
        name
        for name in {**ours, **theirs}
        if canonical_json(ours.get(name)) != canonical_json(theirs.get(name))
    ]
