"""What a trace says of one agent run. A channel that it does not show is missing, never empty."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any, Literal

from msgspec import UNSET, Struct

from dfah_protocol.tokens import Tokens

Channel = Literal["input", "path", "arguments", "results", "output", "tokens"]


class Unavailable(StrEnum):
    """Why a trace, or one of its channels, cannot be read."""

    NO_SPANS = "no_spans"
    NOT_AN_AGENT = "not_an_agent"
    REPLAY = "replay"
    SEVERAL_RUNS = "several_runs"
    PARTIAL_RUN = "partial_run"
    NO_MODEL_SPANS = "no_model_spans"
    NO_CONTENT = "no_content"
    DROPPED_ATTRIBUTES = "dropped_attributes"
    NOT_TEXT = "not_text"
    RUN_FAILED = "run_failed"
    NO_USAGE = "no_usage"
    UNKNOWN_CONTENT = "unknown_content"
    UNSEEN_CALLS = "unseen_calls"
    UNSEEN_HOSTED_CALLS = "unseen_hosted_calls"
    LOST_SPAN = "lost_span"
    USAGE_MISMATCH = "usage_mismatch"
    UNSEEN_USAGE = "unseen_usage"
    NO_REQUESTS = "no_requests"
    NO_MESSAGES = "no_messages"
    CUT_REPLY = "cut_reply"
    STRAY_RESULT = "stray_result"
    UNCLEAR_TURN = "unclear_turn"
    TANGLED_LOOPS = "tangled_loops"
    SPANS_MISSING = "spans_missing"
    UNCONFIRMED = "unconfirmed"

    @property
    def remedy(self) -> str:
        """What happened and what to do about it, in a sentence or two."""
        return _REMEDIES[self]


_TURN_ON = (
    "Turn instrumentation on: `Agent.instrument_all()` for Pydantic AI, "
    "`LangChainInstrumentor().instrument()` for LangGraph, "
    "`OpenAIAgentsInstrumentor().instrument()` for the OpenAI Agents SDK, "
    "or an OpenTelemetry instrumentation of your model client."
)
_REMEDIES = {
    Unavailable.NO_SPANS: f"No spans were emitted. {_TURN_ON}",
    Unavailable.NOT_AN_AGENT: f"No span is a model call or a tool call. {_TURN_ON}",
    Unavailable.REPLAY: (
        "These spans come from a dfah replay, not from traffic. Nothing needs to change."
    ),
    Unavailable.SEVERAL_RUNS: (
        "The trace holds several separate agent runs. Give each its own trace."
    ),
    Unavailable.PARTIAL_RUN: (
        "The trace holds only part of a run. Wrap the agent's whole loop in one span of your own, "
        "and export every span of a trace."
    ),
    Unavailable.NO_MODEL_SPANS: (
        "The spans show an agent, but not what its model answered. Instrument the model's client "
        "too, with content capture on. For OpenAI's that is "
        "opentelemetry-instrumentation-genai-openai or, beside OpenLLMetry, "
        "opentelemetry-instrumentation-openai."
    ),
    Unavailable.NO_CONTENT: (
        "The spans carry no message content. Turn content capture on: "
        "`include_content=True` for Pydantic AI; "
        "no OPENINFERENCE_HIDE_* for OpenInference; TRACELOOP_TRACE_CONTENT=true for "
        "OpenLLMetry; OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental with "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only for OpenTelemetry's own "
        "and for Google's ADK."
    ),
    Unavailable.DROPPED_ATTRIBUTES: (
        "The tracing SDK dropped or cut attributes. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT "
        "(128 by default), unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, and let no processor or "
        "Collector remove `input.value` or `output.value`."
    ),
    Unavailable.NOT_TEXT: (
        "The input holds an image, audio or a file. Only text is read from a trace."
    ),
    Unavailable.RUN_FAILED: ("The run ended before it gave an answer. See the error in the trace."),
    Unavailable.NO_USAGE: (
        "A model call reported no tokens. When streaming, ask the provider for usage."
    ),
    Unavailable.UNKNOWN_CONTENT: (
        "A message holds a block that dfah cannot read, and it may be a tool call. Upgrade dfah, "
        "or turn off the feature of the provider that adds the block."
    ),
    Unavailable.UNSEEN_CALLS: (
        "The spans hint at tool calls that they do not show: a reply is missing or ends in calls "
        "that it does not list, a result has no call, or a tool's span has no name. Upgrade the "
        "instrumentation, and let no processor or Collector remove spans or attributes."
    ),
    Unavailable.UNSEEN_HOSTED_CALLS: (
        "The model was offered a tool that the provider runs, such as a search, and this "
        "instrumentation may leave out such calls or their arguments. Use one that records the "
        "provider's whole reply, as OpenInference does for the OpenAI, Anthropic and Google "
        "clients."
    ),
    Unavailable.LOST_SPAN: (
        "A span is missing, and without it a tool call may be left out or a sub-agent's call "
        "counted as the agent's own. Export every span of a trace, and let no sampler, processor "
        "or Collector drop single spans."
    ),
    Unavailable.USAGE_MISMATCH: (
        "A model call's token counts do not add up to its total. Check what the gateway or the "
        "instrumentation reports."
    ),
    Unavailable.UNSEEN_USAGE: (
        "The model's client ran the tools itself, and its span counts the tokens of only its last "
        "request. Turn off automatic function calling, and call the tools in your own loop."
    ),
    Unavailable.NO_REQUESTS: (
        "No model answered the agent through the gateway. Let its client take its address from "
        "OPENAI_BASE_URL, ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL."
    ),
    Unavailable.NO_MESSAGES: (
        "There is no list of messages with one from the model. Give the run's messages as its "
        "model's API has them, with the tool calls and their results."
    ),
    Unavailable.CUT_REPLY: (
        "A model's reply broke off and was not asked for again, so it may have held more calls. "
        "Read each reply to its end."
    ),
    Unavailable.STRAY_RESULT: (
        "The messages hold a tool's result but not the call that it answers. Keep every call, "
        "with its id, among the messages."
    ),
    Unavailable.UNCLEAR_TURN: (
        "The messages do not show which of the user's began this turn, and so which calls belong "
        "to it. Give each replay a new conversation, and list the input once, as it was sent."
    ),
    Unavailable.TANGLED_LOOPS: (
        "Several tool loops ran at once, and the requests do not show which of them a tool "
        "started. Run them one after another, or measure each as an agent of its own."
    ),
    Unavailable.SPANS_MISSING: (
        "The trace of the service was not whole in time. Have the service continue the "
        "`traceparent` header, and send all of its spans, unsampled, to `spans.listen` or, on a "
        "fleet, to the --spans-listen of the coordinator. If they are only slow, raise "
        "`spans.wait_s`."
    ),
    Unavailable.UNCONFIRMED: (
        "A lost span could have hidden a tool call, since one conversation with the model does "
        "not account for the whole trace. If your pipeline drops no spans, set "
        "`spans.assume_complete`."
    ),
}


class TracedCall(Struct, frozen=True, kw_only=True):
    name: str
    call_id: str | None = None
    # None when the trace does not show them.
    arguments: Mapping[str, Any] | None = None
    # UNSET when the trace does not show it. JSON text, and the Python repr of a dict or a list,
    # are parsed; other text stays text. For a failed call, what the model was told, if anything.
    result: Any = UNSET
    failed: bool = False
    # It has no span, and its result has no flag, so an error would look like any other result.
    may_hide_failure: bool = False
    error_type: str | None = None
    error_message: str | None = None
    # Both None when the call has no span of its own.
    started_ns: int | None = None
    latency_ms: float | None = None
    # The provider ran it, and may keep its result to itself.
    is_hosted: bool = False
    # The same for calls that the model asked for at once, before it saw the result of any.
    batch: int | None = None


class ModelCall(Struct, frozen=True, kw_only=True):
    provider: str | None = None
    # The model that was asked for, and the one that answered.
    model: str | None = None
    response_model: str | None = None
    # Such as temperature, top_p, max_tokens and seed, where the span has them.
    parameters: Mapping[str, Any] = {}
    tokens: Tokens | None = None
    # The attributes that count tokens of a kind that `tokens` does not tell apart.
    unknown_counts: tuple[str, ...] = ()
    # Made by a sub-agent or inside a tool: it costs money, but is no turn of this run.
    nested: bool = False


class AgentRun(Struct, frozen=True, kw_only=True):
    trace_id: str
    started_ns: int
    ended_ns: int
    agent_name: str | None
    # The user's message that the run answered.
    input: str | None
    # In the order in which the model asked for them. A sub-agent's calls are left out.
    calls: tuple[TracedCall, ...] | None
    output: str | None
    failed: bool
    model_calls: tuple[ModelCall, ...]
    # Each channel that is unavailable, with the reason.
    missing: Mapping[Channel, Unavailable]
    # User messages before `input`: the run continued a conversation, so `input` is not all it saw.
    earlier_turns: int = 0
    # The tools that the model could have called. Empty when the trace does not list them.
    tools_offered: tuple[str, ...] = ()
    # Of what the model was first sent, as far as the trace shows it.
    request_hash: str | None = None
    request_parts: bytes = b""
    # The kinds of the blocks that made the path unavailable.
    unknown: tuple[str, ...] = ()
    # The tools that sub-agents called, whose calls are not among `calls`.
    nested_tools: tuple[str, ...] = ()

    @property
    def tokens(self) -> tuple[int, int, int, int] | None:
        """Input, output, cached and reasoning tokens of all model calls, if each reported them."""
        known = [call.tokens[:4] for call in self.model_calls if call.tokens is not None]
        if "tokens" in self.missing:
            return None
        given, made, cached, reasoning = map(sum, zip(*known, strict=True))
        return given, made, cached, reasoning
