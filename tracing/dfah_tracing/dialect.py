"""What one way of writing spans has to tell the reader. Each file in `dialects/` is one."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from msgspec import UNSET

from dfah_tracing.messages import Message
from dfah_tracing.runs import TracedCall
from dfah_tracing.spans import Span, SpanKind


class Keys(NamedTuple):
    """The attributes that hold each thing, the preferred one first."""

    agent_name: tuple[str, ...] = ()
    tool_name: tuple[str, ...] = ()
    tool_call_id: tuple[str, ...] = ()
    tool_arguments: tuple[str, ...] = ()
    tool_result: tuple[str, ...] = ()
    provider: tuple[str, ...] = ()
    response_model: tuple[str, ...] = ()
    instructions: tuple[str, ...] = ()
    finish_reason: tuple[str, ...] = ()
    input_tokens: tuple[str, ...] = ()
    output_tokens: tuple[str, ...] = ()
    cached_tokens: tuple[str, ...] = ()
    cache_write_tokens: tuple[str, ...] = ()
    reasoning_tokens: tuple[str, ...] = ()
    total_tokens: tuple[str, ...] = ()
    # The beginnings of the attributes that count tokens.
    usage_prefixes: tuple[str, ...] = ()
    # The beginnings of attributes that only a model call has.
    model_call_prefixes: tuple[str, ...] = ()


class ToolFields(NamedTuple):
    """What a tool's span says so far. Arguments and a result that it lacks are UNSET."""

    call_id: str | None
    arguments: Any
    result: Any
    failed: bool

    def without_content(self) -> "ToolFields":
        return self._replace(arguments=UNSET, result=UNSET)


class Dialect:
    """Subclass it, and override what the dialect has. Every dialect is asked about every span,
    because one trace, and even one span, can mix several. The first that answers is believed.
    """

    # A lower one is asked first.
    order: ClassVar[int] = 100
    keys: ClassVar[Keys] = Keys()
    # The attributes that say what a span is, and what each of their values means.
    kinds: ClassVar[Mapping[str, Mapping[str, SpanKind]]] = {}

    def corrected_kind(self, span: Span, found: SpanKind) -> SpanKind:
        """For a span that is not what it says that it is."""
        return found

    def implied_kind(self, span: Span) -> SpanKind | None:
        """For a span that declares none."""
        return None

    def given(self, span: Span) -> list[Message]:
        """What a model or an agent was given. Raises CutShortError."""
        return []

    def made(self, span: Span) -> list[Message]:
        """What a model or an agent answered. Raises CutShortError."""
        return []

    def correct_messages(self, span: Span, messages: list[Message]) -> None:
        """Change in place what another dialect read as `given` and `made`."""

    def request_body(self, span: Span) -> Any:
        """The request in the provider's own form, or UNSET. Raises CutShortError."""
        return UNSET

    def reply_body(self, span: Span) -> Any:
        """The reply in the provider's own form, or UNSET. Raises CutShortError."""
        return UNSET

    def request_settings(self, span: Span) -> Mapping[str, Any]:
        """The `model` that was asked for, and settings such as `temperature`."""
        return {}

    def tools_offered(self, span: Span) -> list[Any]:
        """Each is a name, or an object that describes the tool."""
        return []

    def lists_hosted_calls(self, span: Span) -> bool:
        """Whether `made` is known to hold the calls that the provider ran."""
        return False

    def read_tool(self, span: Span, found: ToolFields) -> ToolFields:
        """Take off the dialect's wrappings, or fill in what `keys` did not find."""
        return found

    def lacks_tool_span(self, spans: Sequence[Span]) -> bool:
        """Whether the spans, in the order they started, leave a gap where a tool must have run."""
        return False

    def is_paused(self, span: Span) -> bool:
        """Whether the span ended to wait for a person. Its work is done again on resuming."""
        return False

    def corrected_call(self, call: TracedCall) -> TracedCall | None:
        """For a call that the dialect describes in its own terms. None if it is no call."""
        return call

    def is_call_id(self, call_id: str) -> bool:
        """False for an id that the dialect gives a call, but that its result will not repeat."""
        return True

    def run_input(self, root: Span) -> list[Message]:
        """What the agent's own span says that it started from, beyond `given`."""
        return []

    def run_history(self, root: Span) -> list[Message]:
        """Every message of the run. It is the last resort for finding the input."""
        return []

    def run_output(self, root: Span) -> list[Message]:
        """What the agent's own span says that it ended with, beyond `made`."""
        return []

    def is_output_tool(self, name: str, spans: Sequence[Span]) -> bool:
        """Whether a call of this name is how the model answers, in the run that has these spans."""
        return False

    def answer_in(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """The answer in a call of an output tool. UNSET if it is the arguments themselves."""
        return UNSET

    def has_typed_output(self, root: Span) -> bool:
        """Whether the run gave a typed answer through a tool of any name."""
        return False
