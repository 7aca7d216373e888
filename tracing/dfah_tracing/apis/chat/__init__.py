"""OpenAI's Chat Completions API, as the many servers that offer it speak it."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from dfah_tracing.apis.api import Api, answered
from dfah_tracing.apis.chat.reply import ChatReply
from dfah_tracing.messages import Message
from dfah_tracing.values import first, first_text, items, members


class ChatCompletions(Api):
    name = "chat"
    route = re.compile(r"/chat/completions$")
    setting_names: ClassVar = {
        **{name: name for name in ("temperature", "top_p", "top_k", "max_tokens", "seed")},
        "max_completion_tokens": "max_tokens",
    }
    reply_class = ChatReply

    def tool_names(self, body: Mapping[str, Any]) -> list[str | None]:
        tools = map(members, items(body.get("tools")) + items(body.get("functions")))
        return [
            first_text(members(first(tool, "function", "custom")) or tool, "name") for tool in tools
        ]

    def reply_messages(self, body: Mapping[str, Any]) -> list[Message] | None:
        if not (choices := items(body.get("choices"))):
            return None
        return [
            answered(choice["message"], choice.get("finish_reason"))
            for choice in map(members, choices)
            if isinstance(choice.get("message"), Mapping)
        ]
