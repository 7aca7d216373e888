"""Anthropic's Messages API."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from dfah_protocol.tokens import Tokens, reconciled
from dfah_tracing.apis.api import Api, answered
from dfah_tracing.apis.reply import Reply, count_at, event_of, shown
from dfah_tracing.messages import Message
from dfah_tracing.values import first_text, items, members

# For each kind of piece: its member, and the member of the block that it adds to.
_GROWING = {"text_delta": ("text", "text"), "input_json_delta": ("partial_json", "input")}
_ASIDES = ("thinking_delta", "signature_delta", "citations_delta", "compaction_delta")
_MARKS = ("ping", "content_block_stop", "message_stop")


class AnthropicReply(Reply):
    # The provider stopped to let the client ask again, and goes on from there.
    also_complete = ("pause_turn", "compaction")

    def __init__(self, *, is_stream: bool = False) -> None:
        super().__init__(is_stream=is_stream)
        self._blocks: dict[str, Any] = {}
        self._grown: dict[tuple[str, str], list[str]] = {}

    def absorb(self, body: object) -> bool:
        event = event_of(body)
        kind = event.get("type")
        if kind == "content_block_delta":
            self._grow(str(event.get("index")), members(event.get("delta")))
        elif kind == "content_block_start":
            if (index := str(event.get("index"))) in self._blocks:
                self._unread = "its stream starts two blocks under one index"
            self._blocks[index] = event.get("content_block")
        elif kind == "message_delta":
            self._note({**members(event.get("delta")), "usage": event.get("usage")})
        elif kind == "message_start" or "content" in event:
            message = members(event.get("message")) or event
            self._blocks = {str(at): each for at, each in enumerate(items(message.get("content")))}
            self._grown.clear()
            self._note(message)
        elif kind not in _MARKS:
            self._unread = f"it holds an event of the type {shown(kind)}"
        return bool(self._blocks)

    def _grow(self, index: str, delta: Mapping[str, Any]) -> None:
        kind = str(delta.get("type"))
        source, target = _GROWING.get(kind, ("", ""))
        if isinstance(piece := delta.get(source), str) and index in self._blocks:
            self._grown.setdefault((index, target), []).append(piece)
        elif kind not in _ASIDES:
            self._unread = f"its stream holds a piece of the type {shown(kind)} that fits no block"

    def _note(self, about: Mapping[str, Any]) -> None:
        self.model = first_text(about, "model") or self.model
        self.finish_reason = first_text(about, "stop_reason") or self.finish_reason
        # Each count is the sum so far. Some servers write 0 for one that they gave at the start.
        for name, count in members(about.get("usage")).items():
            if count or name not in self._usage:
                self._usage[name] = count

    @property
    def messages(self) -> list[Message]:
        blocks = dict(self._blocks)
        for (index, name), pieces in self._grown.items():
            block = members(blocks[index])
            start = first_text(block, "text") or "" if name == "text" else ""
            if whole := start + "".join(pieces):
                blocks[index] = {**block, name: whole}
        return [answered({"content": list(blocks.values())}, self.finish_reason)]

    @property
    def tokens(self) -> Tokens | None:
        if self.finish_reason is None or not self._usage.get("output_tokens") and self.has_output:
            return None
        steps = [members(each) for each in items(self._usage.get("iterations"))]
        # The totals leave out a compaction. Any other extra step ran on another model.
        extra = [each for each in steps if each.get("type") != "message"]
        if any(each.get("type") != "compaction" for each in extra):
            return None
        parts = [_counts(each) for each in (self._usage, *extra)]
        if min(map(min, parts)) < 0 or self._usage.get("input_tokens") is None:
            return None
        total = Tokens(*map(sum, zip(*parts, strict=True)))
        return reconciled(total._replace(input=total.input + total.cached + total.cache_write))


def _counts(usage: Mapping[str, Any]) -> Tokens:
    """Its input leaves out what was read from the cache or written to it."""
    return Tokens(
        count_at(usage, "input_tokens"),
        count_at(usage, "output_tokens"),
        count_at(usage, "cache_read_input_tokens"),
        count_at(usage, "output_tokens_details.thinking_tokens"),
        count_at(usage, "cache_creation_input_tokens"),
        count_at(usage, "cache_creation.ephemeral_1h_input_tokens"),
    )


class AnthropicMessages(Api):
    name = "anthropic"
    # A thread of OpenAI's Assistants has messages too.
    route = re.compile(r"^(?!.*/(?:threads|chat/completions)/).*/messages$")
    setting_names: ClassVar = {
        name: name for name in ("temperature", "top_p", "top_k", "max_tokens")
    }
    reply_class = AnthropicReply

    def reply_messages(self, body: Mapping[str, Any]) -> list[Message] | None:
        if body.get("role") != "assistant" or body.keys().isdisjoint(("content", "tool_calls")):
            return None
        return [answered(body, body.get("stop_reason"))]
