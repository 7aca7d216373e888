"""Tells our own spans, and those that a replay causes, from real traffic."""

from contextvars import ContextVar

current_run: ContextVar[str | None] = ContextVar("dfah_run", default=None)


SCOPE = "dfah"
# Set on a global provider that is ours, and exists only to show us a framework's spans.
CAPTURE_ONLY = "dfah_capture_only"


# On every span that a replay causes, the framework's own included. Its value is the run's id.
REPLAY_MARK = "dfah.run.id"
