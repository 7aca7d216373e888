"""The messages in a provider's own request or reply, where a span holds it whole.

An instrumentation's list of messages leaves out what it has no form for, such as the calls that
the provider ran and the flag on a failed result. The body has them.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET

from dfah_tracing.blocks import Part, Runner, ToolRequest, ToolResponse, read_block
from dfah_tracing.messages import Message, read_message, read_messages
from dfah_tracing.values import as_arguments, as_traced, first, first_text, items, members


def request_messages(body: Any) -> list[Message]:
    """Empty if the body has no form that is known."""
    if body is UNSET:
        return []
    listed = items(first(body, "messages", "contents", "input") if _is_object(body) else body)
    if len(listed) == 1 and isinstance(listed[0], list):  # LangChain sends a batch of one.
        listed = listed[0]
    # Anything else is the repr of an object that had no JSON form.
    return read_messages(listed, "user") if all(map(_is_message, listed)) else []


def reply_messages(body: Any) -> list[Message]:
    """Empty if the body has no form that is known."""
    if isinstance(body, list):
        return [message for each in body for message in reply_messages(each)]
    if not _is_object(body):
        return []
    if choices := items(body.get("choices")):
        return [_choice(each) for each in map(members, choices) if _is_object(each.get("message"))]
    if generations := items(body.get("generations")):
        batch = map(members, items(generations[0]) or generations)
        return [_generation(each) for each in batch if _is_object(each.get("message"))]
    if isinstance(output := body.get("output"), list) and "type" not in body:
        return read_messages(output, "assistant") if all(map(_is_object, output)) else []
    if message := members(members(output).get("message")):  # Bedrock's Converse.
        return [_choice({"message": message, "finish_reason": body.get("stopReason")})]
    if candidates := items(body.get("candidates")):
        return [*_run_by_client(body), *map(_candidate, map(members, candidates))]
    if _is_object(content := body.get("content")) and "parts" in content:  # Google's ADK.
        return [_candidate(body)]
    if body.get("role") == "assistant" and not body.keys().isdisjoint(("content", "tool_calls")):
        return [_choice({"message": body, "finish_reason": body.get("stop_reason")})]
    return []


def _is_object(value: Any) -> bool:
    return isinstance(value, Mapping)


def _is_message(value: Any) -> bool:
    return _is_object(value) and not value.keys().isdisjoint(("role", "type", "parts"))


def _choice(choice: Mapping[str, Any]) -> Message:
    message = read_message(choice["message"], "assistant")
    message.finish_reason = first_text(choice, "finish_reason")
    return message


def _generation(generation: Mapping[str, Any]) -> Message:
    about = members(generation.get("generation_info"))
    message = _choice({**about, "message": generation["message"]})
    message.add(_searches(about))
    return message


def _candidate(candidate: Mapping[str, Any]) -> Message:
    content = members(candidate.get("content"))
    message = _choice({**candidate, "message": {**content, "role": "assistant"}})
    # A streamed text comes in parts that may end in the middle of a word.
    message.texts = ["".join(message.texts)] if message.texts else []
    message.requests = list(map(_with_arguments, message.requests))
    message.add(_searches(candidate))
    return message


def _with_arguments(request: ToolRequest) -> ToolRequest:
    """Gemini leaves out the arguments of a call that has none."""
    return request._replace(arguments=request.arguments or {})


def _searches(candidate: Mapping[str, Any]) -> list[Part]:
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
