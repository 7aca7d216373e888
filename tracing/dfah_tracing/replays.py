"""Tells our own spans, and those that a replay causes, from real traffic."""

import secrets
from contextvars import ContextVar

current_run: ContextVar[str | None] = ContextVar("dfah_run", default=None)


SCOPE = "dfah"
# Set on a global provider that is ours, and exists only to show us a framework's spans.
CAPTURE_ONLY = "dfah_capture_only"


# On every span that a replay causes, the framework's own included. Its value is the run's id.
REPLAY_MARK = "dfah.run.id"

# A service may drop baggage and tracestate, but keeps the trace id. So the id of a replay holds a
# fixed start, then the inbox that waits for its spans, and then the seven random bytes that
# samplers read. One random id in 2**40 has the same start.
REPLAY_PREFIX = "dfa4e91a75"
_INBOX_BYTES = 4


def new_inbox() -> str:
    return secrets.token_hex(_INBOX_BYTES)


def new_trace_id(inbox: str) -> str:
    return f"{REPLAY_PREFIX}{inbox}{secrets.token_hex(7)}"


def inbox_of(trace_id: str) -> str:
    return trace_id.removeprefix(REPLAY_PREFIX)[: 2 * _INBOX_BYTES]
