"""Langfuse's download of a trace, its API's traces and observations, and its batch exports.

An observation keeps its span's attributes in its metadata. Newer releases move those with content
to `input` and `output`, and Langfuse's own SDKs write nothing else.
"""

import json
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from dfah_tracing.dialects.langfuse import CALLS, INPUT, MODEL, OUTPUT, TYPE
from dfah_tracing.exports.requests import PARTIAL, nanoseconds
from dfah_tracing.spans import Span
from dfah_tracing.values import decoded, items

_Record = dict[str, Any]
_CAPITAL = re.compile(r"(?<=[a-z])([A-Z])")
_TRUNCATED = re.compile(r"<truncated due to size|\.\.\. ?\[truncated|\[TRUNCATED: ")
_IDS = ("id", "call_id", "tool_call_id")
# For the spans that have this attribute: where their input and their output came from.
_ORIGINS: tuple[tuple[str, str | None, str | None], ...] = (
    ("ai.toolCall.name", "ai.toolCall.args", "ai.toolCall.result"),
    ("input.mime_type", "input.value", None),
    ("output.mime_type", None, "output.value"),
)
# The same, for spans other than model calls.
_ORIGINS_OF_STEPS = (
    ("openinference.span.kind", "input.value", "output.value"),
    ("traceloop.span.kind", "traceloop.entity.input", "traceloop.entity.output"),
    (
        "gcp.vertex.agent.event_id",
        "gcp.vertex.agent.tool_call_args",
        "gcp.vertex.agent.tool_response",
    ),
)


def _is_observation(record: Any) -> bool:
    return isinstance(record, dict) and (
        record.keys() >= {"id", "traceId", "startTime", "type"}
        or record.keys() >= {"id", "trace_id", "start_time", "type"}
    )


def is_export(record: _Record) -> bool:
    return _is_observation(record) or any(map(_is_observation, _listed(record)))


def _listed(record: _Record) -> list[Any]:
    """A download may list each observation twice, the later time with its content."""
    trace = record.get("trace")
    inner = items(trace.get("observations")) if isinstance(trace, dict) else []
    return [*inner, *items(record.get("observations"))]


def spans_of(record: _Record) -> list[Span]:
    listed = [record] if _is_observation(record) else _listed(record)
    by_id: dict[str, _Record] = {}
    for each in listed:
        if not isinstance(each, str):
            fields = {_CAPITAL.sub(r"_\1", key).lower(): value for key, value in each.items()}
            known = {key: value for key, value in fields.items() if value is not None}
            by_id.setdefault(each["id"], {}).update(known)
    is_partial = any(isinstance(each, str) and each not in by_id for each in listed)
    return [_span(each, is_partial) for each in by_id.values()]


def _hex(name: str, digits: int) -> str:
    """Langfuse takes any text as an id."""
    bare = name.replace("-", "").lower()
    is_hex = re.fullmatch(f"[0-9a-f]{{{digits}}}", bare)
    return bare if is_hex else sha256(name.encode()).hexdigest()[:digits]


def _unwrapped(value: Any) -> Any:
    """Some exports hold JSON text, and some the JSON of that text."""
    inner = decoded(value)
    return inner if isinstance(inner, str) else value


def _members(value: Any) -> _Record:
    found = decoded(_unwrapped(value))
    return found if isinstance(found, dict) else {}


def _as_sent(value: Any) -> Any:
    """A download parses any text that is JSON, at any depth. Ids and answers were text."""
    if isinstance(value, list):
        return list(map(_as_sent, value))
    if not isinstance(value, dict):
        return value
    is_text = value.get("type") in ("text", "output_text", "input_text")
    is_call = "arguments" in value or "response" in value or "role" in value
    sent = {}
    for key, member in value.items():
        is_answer = key == "content" and value.get("role") in ("user", "assistant")
        is_answer &= isinstance(member, dict) and member.keys().isdisjoint(("type", "parts"))
        if is_answer or (is_text and key in ("text", "content")) or (is_call and key in _IDS):
            sent[key] = _as_text(member)
        else:
            sent[key] = member if key in ("arguments", "args") else _as_sent(member)
    return sent


def _as_text(value: Any) -> Any:
    return (
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )


def _attributes(observation: _Record, metadata: Mapping[str, Any]) -> _Record:
    kind = observation["type"].lower()
    restored = _as_sent if kind == "generation" else lambda value: value
    attributes = {
        key: _as_text(restored(value)) if isinstance(value, (dict, list)) else value
        for key, value in _members(metadata.get("attributes")).items()
    }
    given, made = (
        _as_text(restored(_unwrapped(observation.get(side)))) for side in ("input", "output")
    )
    added = {TYPE: kind, INPUT: given, OUTPUT: made, MODEL: observation.get("model")}
    added[CALLS] = _as_text(observation.get("tool_call_names") or None)
    if observation.get("level") == "ERROR":  # Langfuse keeps no events, and so no exception.
        added["exception.message"] = _as_text(observation.get("status_message"))
    for mark, *keys in _ORIGINS + (() if kind == "generation" else _ORIGINS_OF_STEPS):
        if mark in attributes:
            added |= {key: value for key, value in zip(keys, (given, made), strict=True) if key}
    return {key: value for key, value in added.items() if value is not None} | attributes


def _span(observation: _Record, is_partial: bool) -> Span:
    metadata = _members(observation.get("metadata"))
    attributes = _attributes(observation, metadata)
    end_time, parent = observation.get("end_time"), observation.get("parent_observation_id")
    is_running = not end_time and OUTPUT not in attributes and attributes[TYPE] != "event"
    is_cut = any(_TRUNCATED.search(attributes.get(key, "")) for key in (INPUT, OUTPUT))
    return Span(
        trace_id=_hex(observation["trace_id"], 32),
        span_id=_hex(observation["id"], 16),
        parent_id=_hex(parent, 16) if parent else None,
        name=observation.get("name", ""),
        start_ns=nanoseconds(observation["start_time"]),
        end_ns=nanoseconds(end_time or observation["start_time"]),
        failed=observation.get("level") == "ERROR",
        attributes=attributes | ({PARTIAL: True} if is_partial or is_running or is_cut else {}),
        resource=_members(metadata.get("resourceAttributes")),
        scope=_members(metadata.get("scope")).get("name") or "",
    )
