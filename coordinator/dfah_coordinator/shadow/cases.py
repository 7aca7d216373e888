"""Makes a case of a trace, or says why it cannot be one."""

import hmac
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import UNSET

from dfah_coordinator.shadow.scrubbing import SERVICE
from dfah_protocol.canonical import canonical_json
from dfah_protocol.formats.recording import RecordedCall, RecordedError, Recording
from dfah_protocol.recording import with_recording
from dfah_protocol.records.suite import Case, Suite
from dfah_tracing.blocks import reports_error
from dfah_tracing.otlp import LARGEST_SPAN_BYTES, UNREADABLE
from dfah_tracing.reader import read_trace
from dfah_tracing.runs import AgentRun, Channel, TracedCall, Unavailable
from dfah_tracing.spans import Span

TOO_LARGE = "too_large"
LARGEST_TRACE_BYTES = 32 * 2**20
_NEEDED: tuple[Channel, ...] = ("input", "path", "arguments")
_REMEDIES = {
    "other_service": "No span is from the service that --service names.",
    "no_decision": (
        "The answer names none of the decisions. It needs one line `DECISION: <label>`, or to be "
        "the label alone. Check --decisions."
    ),
    "continued_conversation": (
        "The run continued a conversation, so its last message is not all that it saw. Only a "
        "conversation's first turn is replayed, from a trace of its own."
    ),
    "provider_tool": (
        "The provider ran a tool itself, so a replay would run it again for real. If that is "
        "harmless, as a search is, name the tool in --read-only."
    ),
    "redaction_failed": "The --redact hook raised, or did not return text. Fix the hook.",
    TOO_LARGE: (
        f"A span is over {LARGEST_SPAN_BYTES >> 20} MiB, or the trace over "
        f"{LARGEST_TRACE_BYTES >> 20} MiB. Keep files and images out of spans."
    ),
    "damaged": "A span is malformed, or holds a value that JSON cannot. Check the exporter.",
}
# Traces that are no run of the agent, and so no part of its traffic.
NOT_TRAFFIC = frozenset(
    {"other_service", Unavailable.NOT_AN_AGENT, Unavailable.NO_SPANS, Unavailable.REPLAY}
)


def remedy_for(reason: str) -> str:
    return _REMEDIES.get(reason) or Unavailable(reason).remedy


@dataclass(frozen=True)
class CaseRules:
    decisions: tuple[str, ...]
    # The decision in a final answer, if it has one.
    decide: Callable[[str], str | None]
    read_only: tuple[str, ...] = ()
    service: str | None = None


class ExaminedTrace(NamedTuple):
    """One trace. It has a `reason` if it cannot be a case, and a `run` if that much was read."""

    reason: str | None
    run: AgentRun | None = None
    decision: str | None = None
    root_span_id: str | None = None
    # A whole trace with part of a run, such as one model call. Another trace has the run's end.
    is_fragment: bool = False


def examine(spans: Sequence[Span], rules: CaseRules) -> ExaminedTrace:
    if any(span.is_replay for span in spans):
        return ExaminedTrace(Unavailable.REPLAY.value)
    for span in spans:
        if not span.span_id:
            return ExaminedTrace(span.attributes[UNREADABLE])
    if rules.service and all(span.resource.get(SERVICE) != rules.service for span in spans):
        return ExaminedTrace("other_service")
    trace = _read(spans, rules)
    if trace.reason == Unavailable.PARTIAL_RUN and any(span.parent_id is None for span in spans):
        return trace._replace(is_fragment=True)
    return trace


def _read(spans: Sequence[Span], rules: CaseRules) -> ExaminedTrace:
    if isinstance(run := read_trace(spans), Unavailable):
        return ExaminedTrace(run.value)
    if gap := next(filter(None, map(run.missing.get, _NEEDED)), None):
        return ExaminedTrace(gap.value)
    try:
        canonical_json([run.input, list(map(_recorded, run.calls or ()))])
    except (ValueError, RecursionError):
        return ExaminedTrace("damaged")
    decision = None if run.output is None else rules.decide(run.output)
    root = min(spans, key=lambda span: (span.parent_id is not None, span.start_ns, span.span_id))
    return ExaminedTrace(_why_no_case(run, decision, rules), run, decision, root.span_id)


def _why_no_case(run: AgentRun, decision: str | None, rules: CaseRules) -> str | None:
    if gap := run.missing.get("output") or run.missing.get("results"):
        return gap.value
    if run.earlier_turns:
        return "continued_conversation"
    if any(call.is_hosted and call.name not in rules.read_only for call in run.calls or ()):
        return "provider_tool"
    return "no_decision" if decision is None else None


def _recorded(call: TracedCall) -> RecordedCall:
    arguments, result = dict(call.arguments or {}), None if call.result is UNSET else call.result
    if not call.failed:
        return RecordedCall(call.name, arguments, result)
    message = call.error_message or (result if isinstance(result, str) else "")
    # A tool that returned the envelope of a failure returns it in a replay too.
    returned = result if isinstance(result, dict) and reports_error(result) else None
    return RecordedCall(
        call.name, arguments, returned, RecordedError(call.error_type or "", message)
    )


def _tools(run: AgentRun) -> Sequence[str]:
    # Where the offer is known, a call outside it is to a name that the model made up.
    return run.tools_offered or [call.name for call in run.calls or ()]


def pseudonym(key: bytes, trace_id: str) -> str:
    return "trace-" + hmac.digest(key, trace_id.encode(), "sha256")[:10].hex()


def traffic_runs(examined: Sequence[ExaminedTrace]) -> int:
    return sum(not each.is_fragment and each.reason not in NOT_TRAFFIC for each in examined)


def count_reasons(examined: Sequence[ExaminedTrace]) -> dict[str, int]:
    return dict(Counter(each.reason for each in examined if each.reason).most_common())


def build_suite(
    suite_id: str, examined: Sequence[ExaminedTrace], rules: CaseRules, key: bytes, rate: float
) -> Suite | None:
    """The cases in a sample that was taken at this rate. None if there are none."""
    usable = [(each, each.run) for each in examined if each.run and each.reason is None]
    if not usable:
        return None
    weight = traffic_runs(examined) / rate / len(usable)
    # Any replay may call a tool that only some other run did.
    tools = tuple(sorted({name for each in examined if each.run for name in _tools(each.run)}))
    cases = []
    for each, run in usable:
        recording = Recording(
            format=1,
            calls=tuple(map(_recorded, run.calls or ())),
            read_only=rules.read_only,
            tools=tools,
            decision=each.decision,
            trace_id=run.trace_id,
            span_id=each.root_span_id,
            weight=weight,
        )
        case = Case(case_id=pseudonym(key, run.trace_id), input=run.input)
        cases.append(with_recording(case, recording))
    cases.sort(key=lambda case: case.case_id)
    return Suite(
        suite_id=suite_id, suite_version="1.0.0", decisions=rules.decisions, cases=tuple(cases)
    )


def trial_suite(name: str, rules: CaseRules) -> Suite:
    """Like a window's, with a stand-in case. Preparing it shows at once what would be refused."""
    recording = Recording(format=1, calls=(), read_only=rules.read_only)
    case = with_recording(Case(case_id="rehearsal", input=""), recording)
    return Suite(suite_id=name, suite_version="1.0.0", decisions=rules.decisions, cases=(case,))
