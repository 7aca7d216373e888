"""Google's Gemini API. Its JSON has names in camel case, and its Python client in snake case."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import unquote

from dfah_protocol.tokens import Tokens, reconciled
from dfah_tracing.apis.api import Api, Request, answered
from dfah_tracing.apis.reply import Reply, count_at, event_of
from dfah_tracing.blocks import Part, Runner, ToolRequest, ToolResponse, read_block
from dfah_tracing.messages import Message
from dfah_tracing.values import as_arguments, as_traced, first, first_text, items, members

_ROUTE = re.compile(r"([^/]+)(?::|%3[Aa])(generateContent|streamGenerateContent)$")


class GeminiReply(Reply):
    def __init__(self, *, is_stream: bool = False) -> None:
        super().__init__(is_stream=is_stream)
        self._parts: list[Any] = []
        self._about: dict[str, Any] = {}

    def absorb(self, body: object) -> bool:
        event = event_of(body)
        self.model = first_text(event, "modelVersion") or self.model
        self._usage |= members(event.get("usageMetadata"))
        if members(event.get("promptFeedback")).get("blockReason"):
            self.finish_reason = "content_filter"
        for at, candidate in enumerate(map(members, items(event.get("candidates")))):
            if at or candidate.get("index"):
                self._unread = "it holds several candidates"
            self._about |= {name: value for name, value in candidate.items() if value}
            for part in items(members(candidate.get("content")).get("parts")):
                self._add(members(part))
            reason = first_text(candidate, "finishReason")
            if reason and reason != "FINISH_REASON_UNSPECIFIED":
                self.finish_reason = reason.lower()
        return bool(self._parts)

    def _add(self, part: Mapping[str, Any]) -> None:
        call = members(part.get("functionCall"))
        if call.get("partialArgs") or call.get("willContinue"):
            self._unread = "it streams a call's arguments; turn off streamFunctionCallArguments"
        # A long text comes in many parts, and reading each as a block would be slow.
        if len(part) == 1 and self._parts and _is_text(part) and _is_text(self._parts[-1]):
            part = {"text": self._parts.pop()["text"] + part["text"]}
        self._parts.append(part)

    @property
    def messages(self) -> list[Message]:
        content = {"parts": self._parts}
        return [
            _candidate({**self._about, "content": content, "finish_reason": self.finish_reason})
        ]

    @property
    def tokens(self) -> Tokens | None:
        """Its total has two parts more: the thoughts, and what the provider's tools gave."""
        usage = self._usage
        given, from_tools, made, thoughts, cached, total = counts = [
            count_at(usage, f"{name}TokenCount")
            for name in (
                "prompt",
                "toolUsePrompt",
                "candidates",
                "thoughts",
                "cachedContent",
                "total",
            )
        ]
        if self.finish_reason is None or min(counts) < 0 or not (total or made):
            return None
        made += 0 if total else thoughts
        return reconciled(Tokens(given + from_tools, made, cached, thoughts), total)

    @property
    def unknown_counts(self) -> list[str]:
        priced_apart = {
            "promptTokensDetails": ("AUDIO",),
            "candidatesTokensDetails": ("AUDIO", "IMAGE"),
        }
        return [
            f"{name}.{share['modality']}"
            for name, kinds in priced_apart.items()
            for share in map(members, items(self._usage.get(name)))
            if share.get("modality") in kinds
        ]


def _is_text(part: Mapping[str, Any]) -> bool:
    return len(part) == 1 and isinstance(part.get("text"), str)


class Gemini(Api):
    name = "gemini"
    route = _ROUTE
    setting_names: ClassVar = {
        **{name: name for name in ("temperature", "top_p", "top_k", "seed")},
        "topP": "top_p",
        "topK": "top_k",
        **dict.fromkeys(("maxOutputTokens", "max_output_tokens"), "max_tokens"),
    }
    reply_class = GeminiReply

    def request(self, body: bytes, url_path: str = "") -> Request:
        request = super().request(body)
        if found := _ROUTE.search(url_path.partition("?")[0].rstrip("/")):
            return replace(
                request, model=unquote(found[1]), is_stream=found[2].startswith("stream")
            )
        return request

    def settings_in(self, body: Mapping[str, Any]) -> Mapping[str, Any]:
        return members(first(body, "generationConfig", "generation_config"))

    def listed(self, body: Mapping[str, Any]) -> list[Any]:
        given = body.get("contents")
        return [given] if isinstance(given, Mapping) else items(given)

    def tool_names(self, body: Mapping[str, Any]) -> list[str | None]:
        names = [
            first_text(members(function), "name")
            for tool in map(members, items(body.get("tools")))
            for function in items(first(tool, "functionDeclarations", "function_declarations"))
            or [None]
        ]
        return [*names, None] if first_text(body, "cachedContent", "cached_content") else names

    def required_tools(self, body: Mapping[str, Any]) -> list[str | None]:
        config = members(first(body, "toolConfig", "tool_config"))
        calling = members(first(config, "functionCallingConfig", "function_calling_config"))
        if str(calling.get("mode")).upper() != "ANY":
            return []
        allowed = items(first(calling, "allowedFunctionNames", "allowed_function_names"))
        return allowed or self.tool_names(body)

    def reply_messages(self, body: Mapping[str, Any]) -> list[Message] | None:
        if candidates := items(body.get("candidates")):
            return [*_run_by_client(body), *map(_candidate, map(members, candidates))]
        # Google's ADK gives the one candidate alone.
        is_candidate = isinstance(content := body.get("content"), Mapping) and "parts" in content
        return [_candidate(body)] if is_candidate else None


def _candidate(candidate: Mapping[str, Any]) -> Message:
    content = members(candidate.get("content"))
    message = answered({**content, "role": "assistant"}, candidate.get("finish_reason"))
    # A streamed text comes in parts that may end in the middle of a word.
    message.texts = ["".join(message.texts)] if message.texts else []
    message.requests = list(map(_with_arguments, message.requests))
    message.add(searches(candidate))
    return message


def _with_arguments(request: ToolRequest) -> ToolRequest:
    """Gemini leaves out the arguments of a call that has none."""
    return request._replace(arguments=request.arguments or {})


def searches(candidate: Mapping[str, Any]) -> list[Part]:
    """Gemini tells of the searches that it ran, and the pages that it read, beside its answer."""
    grounding = members(first(candidate, "grounding_metadata", "groundingMetadata"))
    pages = members(first(candidate, "url_context_metadata", "urlContextMetadata"))
    urls = [
        first_text(members(page), "retrieved_url", "retrievedUrl")
        for page in items(first(pages, "url_metadata", "urlMetadata"))
    ]
    found = (
        ("google_search", "queries", first(grounding, "web_search_queries", "webSearchQueries")),
        ("retrieval", "queries", first(grounding, "retrieval_queries", "retrievalQueries")),
        ("url_context", "urls", urls),
    )
    calls: list[Part] = [
        ToolRequest(name, None, as_arguments({key: asked}), Runner.PROVIDER)
        for name, key, asked in found
        if items(asked)
    ]
    if not calls and items(first(grounding, "grounding_chunks", "groundingChunks")):
        return [ToolRequest("retrieval", None, {}, Runner.PROVIDER)]
    return calls


def _run_by_client(reply: Mapping[str, Any]) -> list[Message]:
    """google-genai runs the tools itself, and keeps the exchange in its last reply."""
    made: list[Message] = []
    for content in map(members, items(reply.get("automatic_function_calling_history"))):
        message = Message("assistant" if content.get("role") == "model" else "user")
        for block in map(members, items(content.get("parts"))):
            message.add(map(_as_client_ran, read_block(block)))
        made = [] if message.is_from_user else [*made, message]
    return made


def _as_client_ran(part: Part) -> Part:
    if isinstance(part, ToolRequest) and part.runner is Runner.AGENT:
        return _with_arguments(part)._replace(runner=Runner.CLIENT)
    # The library wraps whatever the function returned.
    if isinstance(part, ToolResponse) and members(part.result).keys() == {"result"}:
        return part._replace(result=as_traced(part.result["result"]))
    return part
