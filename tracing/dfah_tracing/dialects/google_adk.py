"""Google's Agent Development Kit, in its own spans and under OpenInference."""

from collections.abc import Sequence
from typing import Any

from dfah_tracing.blocks import ToolResponse, is_gemini_error
from dfah_tracing.dialect import Dialect, Keys, ToolFields
from dfah_tracing.messages import Message, read_message
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.values import first, first_text, items, members, whole

_SCOPE = "gcp.vertex.agent"
_REQUEST, _RESPONSE = "gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"
_ARGUMENTS, _RESULT = "gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"


class GoogleADK(Dialect):
    order = 45
    keys = Keys(tool_arguments=(_ARGUMENTS,), tool_result=(_RESULT,))

    def corrected_kind(self, span: Span, found: SpanKind) -> SpanKind:
        return SpanKind.OTHER if _is_merged(span) else found

    def implied_kind(self, span: Span) -> SpanKind | None:
        attributes = span.attributes
        # Its tool spans have these too, but empty.
        if attributes.get(_REQUEST, "{}") != "{}" or attributes.get(_RESPONSE, "{}") != "{}":
            return SpanKind.MODEL
        return SpanKind.TOOL if _ARGUMENTS in attributes else None

    def correct_messages(self, span: Span, messages: list[Message]) -> None:
        """A call with no id is given its name and its place in the message, as `screen_1`.

        Its result has another place, so such an id may well be that of another call.
        """
        if not _is_googles(span):
            return
        names = {request.name for message in messages for request in message.requests}

        def real(call_id: str | None) -> str | None:
            name, _, place = (call_id or "").rpartition("_")
            return None if name in names and place.isdecimal() else call_id

        for message in messages:
            message.requests = [r._replace(call_id=real(r.call_id)) for r in message.requests]
            message.responses = [
                ToolResponse(real(r.call_id), r.result, r.failed or is_gemini_error(r.result))
                for r in message.responses
            ]

    def request_body(self, span: Span) -> Any:
        return whole(first(span.attributes, _REQUEST))

    def reply_body(self, span: Span) -> Any:
        return whole(first(span.attributes, _RESPONSE))

    def tools_offered(self, span: Span) -> list[Any]:
        return items(members(members(span.attributes.get(_REQUEST)).get("config")).get("tools"))

    def read_tool(self, span: Span, found: ToolFields) -> ToolFields:
        envelope = members(found.result)
        if {"name", "response"} <= envelope.keys() <= {"id", "name", "response", "parts"}:
            call_id = found.call_id or first_text(envelope, "id")
            found = found._replace(call_id=call_id, result=envelope["response"])
        elif _RESULT not in span.attributes and not _is_googles(span):
            return found
        elif span.attributes.get(_RESULT) == span.attributes.get(_ARGUMENTS) == "{}":
            return found.without_content()  # It writes these when content capture is off.
        return found._replace(failed=found.failed or is_gemini_error(found.result))

    def lacks_tool_span(self, spans: Sequence[Span]) -> bool:
        """An agent calls its model again only after a tool, and merges only several results."""
        # By the span of each agent, since its model's last reply.
        tools_run: dict[str, int] = {}
        for span in spans:
            if span.scope != _SCOPE or span.parent_id is None:
                continue
            operation = span.attributes.get("gen_ai.operation.name")
            count = tools_run.get(span.parent_id)
            if operation == "generate_content" and not span.failed:
                if count == 0:
                    return True
                tools_run[span.parent_id] = 0
            elif operation == "execute_tool" and count is not None:
                if _is_merged(span) and count < 2:
                    return True
                tools_run[span.parent_id] = count + 1
        return False

    def run_input(self, root: Span) -> list[Message]:
        message = members(members(root.attributes.get("input.value")).get("new_message"))
        return [read_message(message)] if message else []


def _is_merged(span: Span) -> bool:
    """After parallel calls it adds a span for the one event that holds all of their results."""
    name = span.attributes.get("gen_ai.tool.name")
    return span.name == "execute_tool (merged)" or name == "(merged tools)"


def _is_googles(span: Span) -> bool:
    """OpenTelemetry's instrumentation of google-genai writes messages as the ADK does."""
    return span.scope in (_SCOPE, "opentelemetry.instrumentation.google_genai")
