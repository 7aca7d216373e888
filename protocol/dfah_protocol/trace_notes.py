"""What a traced agent notes of an episode's trace, among the keys of `Usage.provider_usage`."""

from msgspec import Struct


class TraceNotes(Struct, kw_only=True, omit_defaults=True, gc=False):
    tools_offered: int = 0
    provider_tool_calls: int = 0
    # Calls whose result is not in the trace, and counts as empty.
    unseen_tool_results: int = 0
    # Calls of which the trace would not show that they failed.
    unflagged_tool_results: int = 0
    unknown_token_counts: list[str] = []
    # Why the tokens could not be counted.
    usage_unavailable: str = ""
    # Of a program. Requests that the provider turned down, and that no retry made good.
    refused_requests: int = 0
    # Of a service. A trace that counted only because its file says `assume_complete`.
    assumed_traces: int = 0
    # The worker has had spans come after their episode was counted.
    late_spans: int = 0
