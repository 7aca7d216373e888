"""Reports a run as a span and as gauges, if anyone is listening."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic

from dfah_coordinator.runs.status import progress_of
from dfah_coordinator.runs.view import RunView
from dfah_tracing import telemetry
from dfah_tracing.telemetry import instruments

# A run's last values stay readable for this long, so that an exporter sees how it ended.
_AFTERLIFE_S = 300.0


@contextmanager
def observing(name: str, view: RunView) -> Iterator[str | None]:
    """Gives the trace context for the run's tickets: its span's, or else the submitter's."""
    opening, manifest = view.journal.opening, view.plan.manifest
    attributes = {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.workflow.name": manifest.suite_id,
        **telemetry.run_attributes(name, opening.run_id, manifest),
    }
    title, key = f"invoke_workflow {manifest.suite_id}", opening.run_id
    labels = {"dfah.run.name": name, "dfah.run.id": key}
    with telemetry.current_span(title, attributes, opening.traceparent) as span:
        if instruments.sinks:
            instruments.sources[key] = partial(_gauge_values, view, labels)
        try:
            yield telemetry.traceparent_of(span) or opening.traceparent
        finally:
            if key in instruments.sources:
                last = _gauge_values(view, labels)
                instruments.sources[key] = partial(_until, monotonic() + _AFTERLIFE_S, key, last)
            if span is not None:
                progress, seal = progress_of(view), view.history.seal
                span.set_attributes(
                    {
                        "dfah.run.planned": progress.planned,
                        "dfah.run.done": progress.done,
                        "dfah.run.failed": progress.failed,
                        "dfah.run.spent_usd": progress.spent_usd,
                        "dfah.run.stop": str(seal.stop) if seal else "unsealed",
                    }
                )


def _gauge_values(view: RunView, labels: instruments.Labels) -> list[instruments.GaugeValue]:
    progress = progress_of(view)
    backlog = 0 if view.history.seal else progress.planned - progress.done
    return [
        (instruments.RUN_BACKLOG, backlog, labels),
        (instruments.RUN_OUTSTANDING, progress.outstanding, labels),
        (instruments.RUN_FAILED, progress.failed, labels),
        (instruments.RUN_SPEND, progress.spent_usd, labels),
    ]


def _until(
    deadline: float, key: str, last: list[instruments.GaugeValue]
) -> list[instruments.GaugeValue]:
    if monotonic() > deadline:
        instruments.sources.pop(key, None)
    return last
