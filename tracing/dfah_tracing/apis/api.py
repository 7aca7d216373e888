"""What the reader of one API provides, and a request in one form."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from dfah_tracing.apis.reply import Reply, json_in
from dfah_tracing.messages import Message, read_message
from dfah_tracing.values import first, first_text, items, members

# They name the caller or something that the provider keeps, and change nothing in the question.
_IDENTIFIERS = frozenset(
    {"user", "metadata", "safety_identifier", "prompt_cache_key", "labels"}
    | {"conversation", "previous_response_id"}
)


@dataclass(frozen=True)
class Request:
    api: "Api"
    # Empty if what was sent is no JSON object.
    body: dict[str, Any]
    model: str | None
    is_stream: bool

    @property
    def settings(self) -> dict[str, Any]:
        given = self.api.settings_in(self.body)
        return {
            name: given[key]
            for key, name in self.api.setting_names.items()
            if type(given.get(key)) in (int, float)
        }

    @property
    def tools(self) -> tuple[str, ...]:
        """The names of the functions that are declared."""
        return tuple(filter(None, self.api.tool_names(self.body)))

    @property
    def names_every_tool(self) -> bool:
        """Whether a call to any other name is to one that the model made up."""
        return all(self.api.tool_names(self.body))

    @property
    def forced_tool(self) -> str | None:
        """The function that the model is made to call, which is a way to get a typed answer."""
        allowed = self.api.required_tools(self.body)
        return allowed[0] if len(allowed) == 1 else None

    @property
    def raw_messages(self) -> list[Any]:
        return self.api.listed(self.body)

    @property
    def question(self) -> dict[str, Any]:
        """What must be the same for two requests to ask the same."""
        asked = {key: value for key, value in self.body.items() if key not in _IDENTIFIERS}
        return asked | {"model": self.model}


class Api(ABC):
    name: ClassVar[str]
    # How the path of a request for an answer ends.
    route: ClassVar[re.Pattern[str]]
    # Our name for each sampling setting, by the API's.
    setting_names: ClassVar[Mapping[str, str]]
    reply_class: ClassVar[type[Reply]]

    def request(self, body: bytes, url_path: str = "") -> Request:
        sent = json_in(body)
        sent = sent if isinstance(sent, dict) else {}
        return Request(self, sent, first_text(sent, "model"), sent.get("stream") is True)

    def reply(self, *, is_stream: bool) -> Reply:
        return self.reply_class(is_stream=is_stream)

    def settings_in(self, body: Mapping[str, Any]) -> Mapping[str, Any]:
        return body

    def listed(self, body: Mapping[str, Any]) -> list[Any]:
        """A request's messages, each as `read_message` takes it."""
        return items(body.get("messages"))

    def tool_names(self, body: Mapping[str, Any]) -> list[str | None]:
        """None stands for tools whose names the request does not give."""
        return [first_text(members(tool), "name") for tool in items(body.get("tools"))]

    def required_tools(self, body: Mapping[str, Any]) -> list[str | None]:
        """Those of which the model must call one. Empty if it need not call any."""
        choice = first(body, "tool_choice", "function_call")
        if name := first_text(members(members(choice).get("function") or choice), "name"):
            return [name]
        is_required = choice == "required" or members(choice).get("type") == "any"
        return self.tool_names(body) if is_required else []

    @abstractmethod
    def reply_messages(self, body: Mapping[str, Any]) -> list[Message] | None:
        """The messages of a whole reply. None if it does not have this API's form."""


def answered(raw: Any, finish_reason: Any) -> Message:
    message = read_message(raw, "assistant")
    message.finish_reason = first_text({"reason": finish_reason}, "reason")
    return message
