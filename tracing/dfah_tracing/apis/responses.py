"""OpenAI's Responses API."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from dfah_protocol.tokens import Tokens, reconciled
from dfah_tracing.apis.api import Api
from dfah_tracing.apis.reply import Reply, ReportedError, count_at, event_of
from dfah_tracing.messages import Message, read_messages
from dfah_tracing.values import first_text, items, members

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_WRITTEN = "input_tokens_details.cache_write_tokens"
_KEPT_LONG = f"{_WRITTEN}_details.ttl_12h_tokens"


class ResponsesReply(Reply):
    def __init__(self, *, is_stream: bool = False) -> None:
        super().__init__(is_stream=is_stream)
        self._items: list[Any] = []

    def absorb(self, body: object) -> bool:
        event = event_of(body)
        kind = event.get("type")
        if kind == "error":
            raise ReportedError(event)
        if kind == "response.output_item.done":
            self._items.append(event.get("item"))
        elif kind in _ENDS:
            self._end(members(event.get("response")), kind.removeprefix("response."))
        elif kind is None and "output" in event:
            self._end(event, "completed")
        else:  # Every piece comes again in its finished item.
            return "output_index" in event
        return bool(self._items)

    def _end(self, response: Mapping[str, Any], implied_status: str) -> None:
        self.model = first_text(response, "model")
        self._usage = dict(members(response.get("usage")))
        status = first_text(response, "status") or implied_status
        if response.get("error") or status == "failed":
            raise ReportedError(response.get("error") or {"type": "server_error"})
        # A compaction gives back the history. Some servers end a stream with no items.
        if response.get("object") != "response.compaction":
            listed = items(response.get("output"))
            self._items = listed if len(listed) >= len(self._items) else self._items
        reason = first_text(members(response.get("incomplete_details")), "reason")
        self.finish_reason = reason or status
        self._has_refused = any(
            members(block).get("type") == "refusal"
            for item in self._items
            for block in items(members(item).get("content"))
        )

    @property
    def messages(self) -> list[Message]:
        return read_messages(self._items, "assistant")

    @property
    def tokens(self) -> Tokens | None:
        usage = self._usage
        if not usage.get("output_tokens") and self._items:
            return None
        reported = Tokens(
            count_at(usage, "input_tokens"),
            count_at(usage, "output_tokens"),
            count_at(usage, "input_tokens_details.cached_tokens"),
            count_at(usage, "output_tokens_details.reasoning_tokens"),
            count_at(usage, _WRITTEN),
        )
        return reconciled(reported, count_at(usage, "total_tokens"))

    @property
    def unknown_counts(self) -> list[str]:
        return [_KEPT_LONG] if count_at(self._usage, _KEPT_LONG) else []


class Responses(Api):
    name = "responses"
    route = re.compile(r"/responses(?:/compact)?$")
    setting_names: ClassVar = {
        "temperature": "temperature",
        "top_p": "top_p",
        "max_output_tokens": "max_tokens",
    }
    reply_class = ResponsesReply

    def listed(self, body: Mapping[str, Any]) -> list[Any]:
        given = body.get("input")
        return [given] if isinstance(given, str) else items(given)

    def tool_names(self, body: Mapping[str, Any]) -> list[str | None]:
        names = [
            first_text(tool, "name") if tool.get("type") in ("function", "custom") else None
            for tool in map(members, items(body.get("tools")))
        ]
        # A prompt that the provider keeps has tools of its own.
        return [*names, None] if body.get("prompt") else names

    def reply_messages(self, body: Mapping[str, Any]) -> list[Message] | None:
        if not isinstance(output := body.get("output"), list) or "type" in body:
            return None
        is_read = all(isinstance(item, Mapping) for item in output)
        return read_messages(output, "assistant") if is_read else []
