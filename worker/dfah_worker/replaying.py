"""Tells the spans of a replay from those of real traffic, whoever emits them."""

import sys
from contextvars import ContextVar

current_run: ContextVar[str | None] = ContextVar("dfah_run", default=None)


def enter_replay(run_id: str) -> None:
    """Call it in an episode's own task, before the agent."""
    current_run.set(run_id)
    # Without the SDK nobody records spans, and it is not worth importing.
    if "opentelemetry.sdk.trace" in sys.modules:
        from dfah_worker.traced.capture import listen_to_global_provider

        listen_to_global_provider()
