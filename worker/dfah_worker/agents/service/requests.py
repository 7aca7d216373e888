"""Makes the request of one turn from the agent file's templates."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

from dfah_protocol.canonical import bytes_hash, to_plain
from dfah_protocol.conversations import as_text
from dfah_protocol.errors import AgentContractError
from dfah_protocol.records.suite import Case
from dfah_worker.agents.interface import RunContext
from dfah_worker.agents.service.settings import ServiceSettings
from dfah_worker.state.current import current_episode, state_variables
from dfah_worker.templates import filled, filled_text

OWN_NAMES = ("input", "messages", "history", "conversation_id", "case_id")
# Each is followed by a dot and a key.
GROUPS = ("input", "metadata", "state")
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


class ServiceRequest(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes


def request_for(
    settings: ServiceSettings, variables: Mapping[str, str], case: Case, context: RunContext
) -> ServiceRequest:
    conversation, episode = context._conversation, current_episode()
    given, history = to_plain(case.input), to_plain(conversation.history) if conversation else []
    scope = conversation.id if conversation else context.idempotency_key
    values: dict[str, Any] = {
        **variables,
        "input": given,
        "history": history,
        "messages": [*history, {"role": "user", "content": as_text(given)}],
        # Many services take only a UUID.
        "conversation_id": str(UUID(bytes_hash(scope.encode())[:32], version=4)),
        "case_id": context.case_id,
        "metadata": episode.metadata if episode else {},
        "state": state_variables(),
    }

    def lookup(name: str) -> Any:
        value: Any = values
        for key in name.split("."):
            if not isinstance(value, Mapping) or key not in value:
                raise AgentContractError(f"case {context.case_id!r} has no value for ${{{name}}}")
            value = value[key]
        return value

    headers = {name: filled_text(text, lookup) for name, text in settings.headers.items()}
    for name, text in headers.items():
        if CONTROL_CHARACTER.search(text):
            raise AgentContractError(
                f"the header {name} would hold a line break; send that value in `request`"
            )
    url = filled_text(settings.url.strip(), lookup, _url_part)
    return ServiceRequest(url, headers, json.dumps(filled(settings.request, lookup)).encode())


def said_by_user(case: Case, context: RunContext) -> list[str]:
    """In each turn so far. An input with fields stands as its longest text."""
    history = context._conversation.history if context._conversation else []
    given = [each.get("content") for each in history if each.get("role") == "user"]
    return [_longest_text(each) or as_text(each) for each in (*given, to_plain(case.input))]


def _longest_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        value = list(value.values())
    return max(map(_longest_text, value), key=len, default="") if isinstance(value, list) else ""


def _url_part(text: str) -> str:
    if text in (".", ".."):  # Escaped or not, these would lead to another path.
        raise AgentContractError(f"{text!r} cannot be part of a URL; send that value in `request`")
    return quote(text, safe="")
