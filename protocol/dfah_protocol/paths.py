"""What identifies a tool call, and how an outcome holds a path."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from dfah_protocol.canonical import content_hash, to_plain
from dfah_protocol.formats.pack import call_identity
from dfah_protocol.frozen import EMPTY
from dfah_protocol.records.episode import ToolCall


def path_fields(calls: Sequence[ToolCall]) -> dict[str, Any]:
    """The `tool_*` fields of an Outcome for these calls."""
    return {
        "tool_names": tuple([call.name for call in calls]),
        "tool_identities": b"".join(
            [
                call_identity(
                    call.execution_state, call.result_state, call.argument_hash, call.output_hash
                )
                for call in calls
            ]
        ),
        "tool_latencies_us": tuple(
            [None if call.latency_ms is None else round(call.latency_ms * 1000) for call in calls]
        ),
    }


@lru_cache(maxsize=1024)
def _names_for(tool: str, ignored: tuple[str, ...]) -> frozenset[str]:
    return frozenset(rule.removeprefix(f"{tool}.") for rule in ignored)


def _without(value: Any, names: frozenset[str]) -> Any:
    if type(value) is dict:
        return {key: _without(member, names) for key, member in value.items() if key not in names}
    return [_without(item, names) for item in value] if type(value) is list else value


def identifying(tool: str, plain_arguments: Any, ignored: tuple[str, ...]) -> Any:
    """The arguments without those that a rule, NAME or TOOL.NAME, leaves out at any depth."""
    return _without(plain_arguments, _names_for(tool, ignored)) if ignored else plain_arguments


def reidentified(calls: Sequence[ToolCall], ignored: tuple[str, ...]) -> list[ToolCall]:
    """Calls that carry their arguments, hashed again under the rules. The rest already were."""
    return [call if call.arguments_redacted else _rehashed(call, ignored) for call in calls]


def _rehashed(call: ToolCall, ignored: tuple[str, ...]) -> ToolCall:
    identity = content_hash(identifying(call.name, to_plain(call.arguments), ignored))
    return call.model_copy(
        update={"arguments": EMPTY, "arguments_hash": identity, "arguments_redacted": True}
    )
