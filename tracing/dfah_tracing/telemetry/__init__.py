"""Decides where spans and figures go. While they go nowhere, OpenTelemetry is never imported."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from dfah_protocol import __version__
from dfah_protocol.log import log
from dfah_protocol.records.manifest import Manifest
from dfah_tracing.replays import CAPTURE_ONLY, REPLAY_MARK, SCOPE

if TYPE_CHECKING:
    from opentelemetry.trace import Link, Span, SpanContext, Tracer

    from dfah_tracing.telemetry.export import Export

_TRACEPARENT = re.compile(r"00-([0-9a-f]{32})-([0-9a-f]{16})-([0-9a-f]{2})")

# `--otel` or `--no-otel`. Without either, the environment decides.
_wanted: ContextVar[bool | None] = ContextVar("dfah_otel", default=None)
_exports: dict[frozenset[tuple[str, str]], "Export"] = {}


def exporters_named(signal: str) -> set[str]:
    """The exporters that the environment asks for, for TRACES or METRICS."""
    setting = os.environ.get
    if setting("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return set()
    endpoint = setting(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT") or setting(
        "OTEL_EXPORTER_OTLP_ENDPOINT"
    )
    names = setting(f"OTEL_{signal}_EXPORTER") or ("otlp" if endpoint else "")
    return {name.strip().lower() for name in names.split(",")} - {"", "none"}


def _export() -> "Export | None":
    if not (exporters_named("TRACES") or exporters_named("METRICS")):
        return None
    settings = frozenset(each for each in os.environ.items() if each[0].startswith("OTEL_"))
    if settings not in _exports:
        from dfah_tracing.telemetry.export import Export

        _exports[settings] = Export(exporters_named("TRACES"), exporters_named("METRICS"))
    return _exports[settings]


def users_tracer() -> "Tracer | None":
    """A tracer of the global provider, if the user's program has set one."""
    if "opentelemetry.trace" not in sys.modules or _wanted.get() is False:
        return None
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider) or hasattr(provider, CAPTURE_ONLY):
        return None
    return _with_ids_in_log(provider.get_tracer(SCOPE, __version__))


def tracer() -> "Tracer | None":
    """None while tracing is off. The first call also starts the export of figures.

    What the environment asks for gets a provider of its own, never the global one: a framework's
    spans, which hold prompts, must not be exported because ours are.
    """
    wanted = _wanted.get()
    if wanted is False:
        return None
    export = _export()
    if wanted and (users := users_tracer()):
        return users
    return _with_ids_in_log(export.tracer) if export and export.tracer else None


def takes_episode(active: "Tracer") -> bool:
    """False while the tracer's collector is down, since making spans for nobody slows a run."""
    return all(export.takes_episode() for export in _exports.values() if export.tracer is active)


@contextmanager
def chosen(otel: bool | None) -> Iterator[None]:
    """Apply `--otel` or `--no-otel` to what runs inside, and flush afterwards."""
    token = _wanted.set(otel)
    try:
        if otel and tracer() is None:
            hint = "set OTEL_EXPORTER_OTLP_ENDPOINT, or a global tracer provider"
            log.warning("telemetry_has_no_destination", hint=hint)
        with ExitStack() as stack:
            if otel and not exporters_named("METRICS"):
                from dfah_tracing.telemetry.meters import recording_to_global_provider

                stack.enter_context(recording_to_global_provider())
            yield
    finally:
        _wanted.reset(token)
        flush()


def flush() -> None:
    """Send what is waiting. A collector that fails or stalls is not waited for."""
    for export in list(_exports.values()):
        export.flush()


def try_collectors() -> None:
    """Send what there is without waiting, to learn early whether anyone is there."""
    for export in list(_exports.values()):
        export.start_flush()


def _with_ids_in_log(active: "Tracer") -> "Tracer":
    if _add_trace_ids not in log.processors:
        log.processors += (_add_trace_ids,)
    return active


def _add_trace_ids(_logger: Any, _level: str, event: MutableMapping[str, Any]) -> Any:
    from opentelemetry import trace

    if (ids := trace.get_current_span().get_span_context()).is_valid:
        event["trace_id"], event["span_id"] = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
    return event


def run_attributes(name: str, run_id: str, manifest: Manifest) -> dict[str, Any]:
    return {
        REPLAY_MARK: run_id,
        "dfah.run.name": name,
        "dfah.suite.id": manifest.suite_id,
        "dfah.suite.version": manifest.suite_version,
        "dfah.manifest.hash": manifest.hash,
        "gen_ai.provider.name": manifest.provider,
        "gen_ai.request.model": manifest.model,
    }


def mark_failed(span: "Span", kind: str) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _span_context(traceparent: str | None) -> "SpanContext | None":
    from opentelemetry.trace import SpanContext, TraceFlags

    if not (parts := _TRACEPARENT.fullmatch(traceparent or "")):
        return None
    trace_id, span_id, flags = (int(part, 16) for part in parts.groups())
    found = SpanContext(trace_id, span_id, is_remote=True, trace_flags=TraceFlags(flags))
    return found if found.is_valid else None


def link_to(traceparent: str | None, attributes: Mapping[str, str]) -> "Link | None":
    from opentelemetry.trace import Link

    target = _span_context(traceparent)
    return None if target is None else Link(target, attributes)


def traceparent_of(span: "Span | None") -> str | None:
    if span is None or not (ids := span.get_span_context()).is_valid:
        return None
    return f"00-{ids.trace_id:032x}-{ids.span_id:016x}-{ids.trace_flags:02x}"


@contextmanager
def current_span(
    name: str, attributes: Mapping[str, Any], parent: str | None = None
) -> Iterator["Span | None"]:
    """A span under `parent`, or else under the current span, or else under $TRACEPARENT."""
    if (active := tracer()) is None:
        yield None
        return
    from opentelemetry import trace

    if parent is None and not trace.get_current_span().get_span_context().is_valid:
        parent = os.environ.get("TRACEPARENT")
    remote = _span_context(parent)
    with active.start_as_current_span(
        name,
        None if remote is None else trace.set_span_in_context(trace.NonRecordingSpan(remote)),
        attributes=attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield span
        except Exception as error:
            mark_failed(span, type(error).__name__)
            raise
