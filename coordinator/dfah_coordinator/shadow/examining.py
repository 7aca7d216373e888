"""Examines a trace so that, whatever it holds, no other trace is affected."""

from collections.abc import Sequence

from dfah_coordinator.shadow.cases import CaseRules, ExaminedTrace, build_suite, examine
from dfah_coordinator.shadow.stalls import frames_of
from dfah_protocol.canonical import canonical_json
from dfah_protocol.log import log
from dfah_storage.plans import decode_suite, encode_suite
from dfah_tracing.spans import Span


def examine_alone(spans: Sequence[Span], rules: CaseRules) -> list[tuple[ExaminedTrace, int]]:
    """Each turn, and the bytes of its case. A case that a suite could not hold is `damaged`."""
    try:
        return [(turn, _case_bytes(turn, rules)) for turn in examine(spans, rules)]
    except Exception as error:
        log.warning("trace_set_aside", exception=frames_of(error))
        return [(ExaminedTrace("damaged"), 0)]


def _case_bytes(turn: ExaminedTrace, rules: CaseRules) -> int:
    trial = build_suite("trial", [turn], rules, b"", 1.0)
    return 0 if trial is None else len(canonical_json(decode_suite(encode_suite(trial)).cases))
