"""Notes in a plan what production did with its cases. The note holds no content."""

from collections.abc import Callable, Iterable, Sequence
from math import fsum
from typing import Any

from dfah_protocol.canonical import content_hash
from dfah_protocol.formats.plan import Production, ProductionRun
from dfah_protocol.recording import recording_of
from dfah_protocol.records.suite import Suite, is_free_text, normal_label


def calls_hash(calls: Iterable[tuple[str, str]]) -> str:
    """Identifies a path by the name and the arguments' hash of each call."""
    return content_hash(list(calls))


def production_of(
    suite: Suite, case_ids: Sequence[str], identifying: Callable[[str, Any], Any]
) -> Production | None:
    """`identifying` reduces a tool's arguments to those that count."""
    runs, weights = {}, []
    for case in suite.cases:
        if (recording := recording_of(case)) is None:
            continue
        if recording.decision is None and not (recording.trace_id and is_free_text(case)):
            continue
        weights.append(recording.weight)
        runs[case.effective_case_id] = ProductionRun(
            None if recording.decision is None else normal_label(recording.decision),
            tuple(call.name for call in recording.calls),
            calls_hash(
                (call.name, content_hash(identifying(call.name, call.arguments)))
                for call in recording.calls
            ),
        )
    return Production(round(fsum(weights), 6), tuple(map(runs.get, case_ids))) if runs else None
