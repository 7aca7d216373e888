"""What the traces of usable episodes did not show. A traced agent notes it beside its usage."""

from collections import Counter
from contextlib import suppress

import msgspec

from dfah_protocol.formats.pack import Outcome
from dfah_protocol.trace_notes import TraceNotes

_decode = msgspec.json.Decoder(TraceNotes).decode


def trace_notes(outcome: Outcome) -> TraceNotes:
    if outcome.extras is not None and outcome.extras.provider_usage_json:
        with suppress(msgspec.DecodeError):
            return _decode(outcome.extras.provider_usage_json)
    return TraceNotes()


class TraceGaps:
    def __init__(self) -> None:
        self.were_tools_offered = False
        self.provider_calls = 0
        self.unseen_results = 0
        self.unflagged_results = 0
        self.episodes_with_refusals = 0
        self.assumed_traces = 0
        self.were_spans_late = False
        self.unknown_token_counts: set[str] = set()
        # Episodes whose tokens could not be counted, by cause.
        self.uncounted: Counter[str] = Counter()

    def add(self, provider_usage_json: str) -> None:
        # An adapter may have values of its own under these names.
        with suppress(msgspec.DecodeError):
            notes = _decode(provider_usage_json)
            self.were_tools_offered |= notes.tools_offered > 0
            self.provider_calls += notes.provider_tool_calls
            self.unseen_results += notes.unseen_tool_results
            self.unflagged_results += notes.unflagged_tool_results
            self.episodes_with_refusals += notes.refused_requests > 0
            self.assumed_traces += notes.assumed_traces
            self.were_spans_late |= notes.late_spans > 0
            self.unknown_token_counts.update(notes.unknown_token_counts)
            if notes.usage_unavailable:
                self.uncounted[notes.usage_unavailable] += 1
