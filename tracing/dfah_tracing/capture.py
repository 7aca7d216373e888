"""Collects each episode's spans from the tracer provider that the user's framework writes to."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.trace.sampling import Decision, ParentBased, SamplingResult, StaticSampler

from dfah_tracing.replays import CAPTURE_ONLY, REPLAY_MARK, SCOPE, current_run
from dfah_tracing.spans import Event, Span, SpanKind
from dfah_tracing.tree import kind_of

_Watch = Callable[[Span, SpanKind], None]
_WORK = (SpanKind.MODEL, SpanKind.TOOL)
_current: ContextVar["Capture | None"] = ContextVar("dfah_capture", default=None)
# By span id. A span's children belong to its episode, even in a thread that lacks the context.
_owners: dict[int, "Capture"] = {}
_providers: WeakSet[Any] = WeakSet()
_lock = threading.Lock()


class Capture:
    """`watch` sees the run's own model and tool spans as they start and end, and may raise."""

    def __init__(self, watch: _Watch) -> None:
        self.run_id = current_run.get()
        self.is_open = True
        self._watch = watch
        self._started: dict[int, sdk.ReadableSpan] = {}
        self._ended: dict[int, Span] = {}

    @property
    def spans(self) -> list[Span]:
        return list(self._ended.values())

    @property
    def unfinished_spans(self) -> list[Span]:
        return [_plain(span) for key, span in list(self._started.items()) if key not in self._ended]

    @property
    def has_work_under_way(self) -> bool:
        return any(kind_of(span) in _WORK for span in self.unfinished_spans)

    def start(self, key: int, span: sdk.ReadableSpan) -> None:
        _owners[key] = self
        self._started[key] = span
        self._show(span, _plain(span))

    def end(self, key: int, span: sdk.ReadableSpan) -> None:
        self._ended[key] = ended = _plain(span)
        self._show(span, ended)

    def add(self, span: Span) -> None:
        self._ended[int(span.span_id, 16)] = span

    def close(self) -> None:
        self.is_open = False
        for key in list(self._started):
            _owners.pop(key, None)

    def _show(self, span: sdk.ReadableSpan, plain: Span) -> None:
        if (kind := kind_of(plain)) in _WORK and not self._is_inside_tool(span):
            self._watch(plain, kind)

    def _is_inside_tool(self, span: sdk.ReadableSpan) -> bool:
        while span.parent and (parent := self._started.get(span.parent.span_id)):
            outline = Span(trace_id="", span_id="", attributes=_attributes_of(parent))
            if kind_of(outline) is SpanKind.TOOL:
                return True
            span = parent
        return False


@contextmanager
def capturing(provider: object, watch: _Watch) -> Iterator[Capture]:
    """`provider` is one that the user keeps apart from the global one, or None."""
    with _lock:
        if provider is None and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(_provider_that_exports_nothing())
    _listen_to(provider)
    listen_to_global_provider()
    capture = Capture(watch)
    token = _current.set(capture)
    try:
        yield capture
    finally:
        _current.reset(token)
        capture.close()


def note_under_current_span(name: str, attributes: Mapping[str, Any]) -> None:
    """Add a span to the episode's own, whatever provider it writes to. It is never exported."""
    parent = trace.get_current_span().get_span_context()
    if capture := _owners.get(parent.span_id):
        now = time.time_ns()
        capture.add(
            Span(
                trace_id=f"{parent.trace_id:032x}",
                span_id=secrets.token_hex(8),
                parent_id=f"{parent.span_id:016x}",
                name=name,
                start_ns=now,
                end_ns=now,
                attributes=attributes,
            )
        )


def listen_to_global_provider() -> None:
    _listen_to(trace.get_tracer_provider())


def _provider_that_exports_nothing() -> sdk.TracerProvider:
    unlimited = sdk.SpanLimits.UNSET
    limits = sdk.SpanLimits(
        max_attributes=unlimited,
        max_events=unlimited,
        max_span_attributes=unlimited,
        max_event_attributes=unlimited,
        max_attribute_length=unlimited,
        max_span_attribute_length=unlimited,
    )
    provider = sdk.TracerProvider(
        ParentBased(StaticSampler(Decision.RECORD_AND_SAMPLE)),
        shutdown_on_exit=False,
        span_limits=limits,
    )
    # OTEL_SDK_DISABLED turns telemetry off. These spans are the measurement, and go nowhere.
    provider._disabled = False
    setattr(provider, CAPTURE_ONLY, True)
    return provider


def _listen_to(provider: Any) -> None:
    if not hasattr(provider, "add_span_processor") or provider in _providers:
        return
    with _lock:
        if provider not in _providers:
            provider.add_span_processor(_Listener())
            if (sampler := getattr(provider, "sampler", None)) is not None:
                _record_while_capturing(sampler)
            _providers.add(provider)


def _record_while_capturing(sampler: Any) -> None:
    """Spans that the user's sampler drops are still recorded for us, and still not exported.

    Tracers that exist already hold the sampler itself, so it is changed in place.
    """
    decide = sampler.should_sample

    def should_sample(*arguments: Any, **keywords: Any) -> SamplingResult:
        result: SamplingResult = decide(*arguments, **keywords)
        if result.decision is not Decision.DROP or _current.get() is None:
            return result
        attributes = arguments[4] if len(arguments) > 4 else keywords.get("attributes")
        return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)

    sampler.should_sample = should_sample


class _Listener(sdk.SpanProcessor):
    def on_start(self, span: sdk.Span, parent_context: Context | None = None) -> None:
        capture = (span.parent and _owners.get(span.parent.span_id)) or _current.get()
        if run_id := current_run.get() or (capture and capture.run_id):
            span.set_attribute(REPLAY_MARK, run_id)
        if capture and capture.is_open and _scope(span) != SCOPE:
            capture.start(span.context.span_id, span)

    def on_end(self, span: sdk.ReadableSpan) -> None:
        if capture := _owners.get(span.context.span_id):
            capture.end(span.context.span_id, span)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return True


def _scope(span: sdk.ReadableSpan) -> str:
    return span.instrumentation_scope.name if span.instrumentation_scope else ""


def _attributes_of(span: sdk.ReadableSpan) -> dict[str, Any]:
    """The SDK's mapping copies itself many times faster than it can be iterated."""
    attributes: Any = span.attributes or {}
    copied: dict[str, Any] = attributes.copy()
    return copied


def _exact(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
    return {
        key: value if type(value) is str else _exact_value(value)
        for key, value in (attributes or {}).items()
    }


def _exact_value(value: Any) -> Any:
    """The SDK keeps a subclass of `str`, such as smolagents' answer, which msgspec refuses."""
    if isinstance(value, str):
        return value if type(value) is str else str.__getitem__(value, slice(None))
    if isinstance(value, (list, tuple)):
        return tuple(map(_exact_value, value))
    return _exact(value) if isinstance(value, Mapping) else value


def _plain(span: sdk.ReadableSpan) -> Span:
    attributes = _exact(_attributes_of(span))
    # The SDK does not count the values that it shortens. Half a result must not be hashed.
    limit = getattr(getattr(span, "_attributes", None), "max_value_len", None)
    limited = () if limit is None else attributes.items()
    cut = [key for key, value in limited if isinstance(value, str) and len(value) == limit]
    for key in cut:
        del attributes[key]
    return Span(
        trace_id=f"{span.context.trace_id:032x}",
        span_id=f"{span.context.span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        failed=span.status.status_code is trace.StatusCode.ERROR,
        attributes=attributes,
        events=tuple(
            Event(event.name, _exact(event.attributes), event.dropped_attributes)
            for event in span.events
        ),
        dropped_attributes=span.dropped_attributes + len(cut),
        dropped_events=span.dropped_events,
        scope=_scope(span),
    )
