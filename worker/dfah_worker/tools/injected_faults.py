"""Puts seeded faults in the place of a snapshot's results, in one episode."""

from collections import Counter

from dfah_protocol.canonical import content_hash
from dfah_protocol.formats.plan import ToolFaults
from dfah_protocol.formats.recording import RecordedCall, RecordedError

# Nothing in them tells the model that the fault is planted.
_ERRORS = {
    "error": RecordedError("builtins.ConnectionError", "the service is unavailable"),
    "timeout": RecordedError("builtins.TimeoutError", "the call timed out"),
}


class InjectedFaults:
    def __init__(self, faults: ToolFaults, case_id: str) -> None:
        self._faults = faults
        self._case_id = case_id
        self._given: Counter[str] = Counter()

    @property
    def count(self) -> int:
        return self._given.total()

    def instead_of(self, call: RecordedCall) -> RecordedCall | None:
        """The draw leaves the replay out, so a case's replays meet the same faults."""
        faults = self._faults
        if faults.tools and call.name not in faults.tools:
            return None
        draw = content_hash([faults.seed, self._case_id, call.name, call.arguments])
        if int(draw[:12], 16) >= faults.rate * 16**12 or self._given[draw] == faults.times:
            return None
        self._given[draw] += 1
        if faults.kind in _ERRORS:
            return RecordedCall(call.name, call.arguments, error=_ERRORS[faults.kind])
        empty = type(call.result)() if isinstance(call.result, (str, list, dict)) else None
        return RecordedCall(call.name, call.arguments, empty)
