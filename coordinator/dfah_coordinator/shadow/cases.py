"""Makes a case of each turn in a trace, or says why it cannot be one."""

import hmac
import re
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
from dfah_protocol.scores import ANSWER_TYPE, FREE_TEXT
from dfah_tracing.blocks import reports_error
from dfah_tracing.history import History
from dfah_tracing.mcp_requests import is_handshake
from dfah_tracing.otlp import LARGEST_SPAN_BYTES, UNREADABLE
from dfah_tracing.reader import Turn, read_turns
from dfah_tracing.runs import AgentRun, Channel, TracedCall, Unavailable
from dfah_tracing.spans import Span

TOO_LARGE = "too_large"
CONTINUED, NO_DECISION = "continued_conversation", "no_decision"
# A turn that a full window has no room for. It is traffic, but was not skipped for any fault.
UNSAMPLED = "unsampled"
LARGEST_TRACE_BYTES = 32 * 2**20
_NEEDED: tuple[Channel, ...] = ("input", "path", "arguments")
_MARKER = re.compile(r'DECISION[ *_`]*:|"decision"\s*:')
_MCP_HANDSHAKE = "mcp_handshake"
_REMEDIES = {
    "other_service": "No span is from the service that --service names.",
    _MCP_HANDSHAKE: "An MCP client connected or listed its tools. Nothing needs to be done.",
    NO_DECISION: (
        "The answer names none of the decisions. It needs one line `DECISION: <label>`, or to be "
        "the label alone. Check --decisions, or leave it out to measure paths alone."
    ),
    CONTINUED: (
        "The run continued a conversation, and only first turns were taken: --first-turns was "
        "given, or the agent cannot be given a history."
    ),
    "unseen_history": (
        "The run was given earlier messages that a replay cannot be given. The provider kept them, "
        "as with `previous_response_id`; or they hold a file, a tool that the provider ran or a "
        "call with no result; or the user's are several with no answer between them. Send the "
        "whole conversation with each request, as text."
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
    {
        "other_service",
        _MCP_HANDSHAKE,
        Unavailable.NOT_AN_AGENT,
        Unavailable.NO_SPANS,
        Unavailable.REPLAY,
    }
)


def remedy_for(reason: str) -> str:
    return _REMEDIES.get(reason) or Unavailable(reason).remedy


@dataclass(frozen=True)
class CaseRules:
    # Empty if every answer is free text.
    decisions: tuple[str, ...]
    # The decision in a final answer, if it has one.
    decide: Callable[[str], str | None]
    read_only: tuple[str, ...] = ()
    service: str | None = None
    takes_later_turns: bool = True


class ExaminedTrace(NamedTuple):
    """A trace, or one turn of a session's.

    It has a `reason` if it cannot be a case, and a `run` if that much was read.
    """

    reason: str | None
    run: AgentRun | None = None
    decision: str | None = None
    root_span_id: str | None = None
    # A whole trace with part of a run, such as one model call. Another trace has the run's end.
    is_fragment: bool = False
    history: History = ()
    # Its place among the turns of its trace, from 1.
    position: int = 1


def examine(spans: Sequence[Span], rules: CaseRules) -> list[ExaminedTrace]:
    """One for each turn that the trace holds."""
    if any(span.is_replay for span in spans):
        return [ExaminedTrace(Unavailable.REPLAY.value)]
    for span in spans:
        if not span.span_id:
            return [ExaminedTrace(span.attributes[UNREADABLE])]
    if rules.service and all(span.resource.get(SERVICE) != rules.service for span in spans):
        return [ExaminedTrace("other_service")]
    if is_handshake(spans):
        return [ExaminedTrace(_MCP_HANDSHAKE)]
    turns = [_examined(turn, rules) for turn in read_turns(spans)]
    is_partial = [each.reason for each in turns] == [Unavailable.PARTIAL_RUN]
    is_fragment = is_partial and any(span.parent_id is None for span in spans)
    return [each._replace(position=n, is_fragment=is_fragment) for n, each in enumerate(turns, 1)]


def _examined(turn: Turn, rules: CaseRules) -> ExaminedTrace:
    if isinstance(run := turn.run, Unavailable):
        return ExaminedTrace(run.value)
    if gap := next(filter(None, map(run.missing.get, _NEEDED)), None):
        return ExaminedTrace(gap.value)
    try:
        canonical_json([run.input, turn.history, list(map(_recorded, run.calls or ()))])
    except (ValueError, RecursionError):
        return ExaminedTrace("damaged")
    decision = rules.decide(run.output) if run.output is not None and rules.decisions else None
    reason = _why_no_case(run, turn.history, decision, rules)
    return ExaminedTrace(reason, run, decision, turn.span_id, history=turn.history or ())


def _why_no_case(
    run: AgentRun, history: History | None, decision: str | None, rules: CaseRules
) -> str | None:
    if gap := run.missing.get("output") or run.missing.get("results"):
        return gap.value
    if history is None:
        return "unseen_history"
    if history and not rules.takes_later_turns:
        return CONTINUED
    if any(call.is_hosted and call.name not in rules.read_only for call in run.calls or ()):
        return "provider_tool"
    # It gave a decision, but none of those that were named.
    is_mislabelled = rules.decisions and decision is None and _MARKER.search(run.output or "")
    return NO_DECISION if is_mislabelled else None


def without_undecided(examined: Sequence[ExaminedTrace]) -> list[ExaminedTrace]:
    """Where single questions get labels, an answer with none is a failure and not free text."""
    if any(each.history for each in examined) or not any(each.decision for each in examined):
        return list(examined)
    return [
        each if each.reason or each.decision else each._replace(reason=NO_DECISION)
        for each in examined
    ]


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


def pseudonym(key: bytes, trace_id: str, position: int = 1) -> str:
    name = "trace-" + hmac.digest(key, trace_id.encode(), "sha256")[:10].hex()
    return name if position == 1 else f"{name}-{position}"


def traffic_runs(examined: Sequence[ExaminedTrace]) -> int:
    return sum(not each.is_fragment and each.reason not in NOT_TRAFFIC for each in examined)


def count_reasons(examined: Sequence[ExaminedTrace]) -> dict[str, int]:
    reasons = (each.reason for each in examined if each.reason and each.reason != UNSAMPLED)
    return dict(Counter(reasons).most_common())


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
        case = Case(
            case_id=pseudonym(key, run.trace_id, each.position),
            input=run.input,
            history=each.history,
            metadata={} if each.decision else {ANSWER_TYPE: FREE_TEXT},
        )
        cases.append(with_recording(case, recording))
    cases.sort(key=lambda case: case.case_id)
    return Suite(
        suite_id=suite_id, suite_version="1.0.0", decisions=rules.decisions, cases=tuple(cases)
    )


def trial_suite(name: str, rules: CaseRules) -> Suite:
    """Like a window's, with a stand-in case. Preparing it shows at once what would be refused."""
    recording = Recording(format=1, calls=(), read_only=rules.read_only)
    metadata = {} if rules.decisions else {ANSWER_TYPE: FREE_TEXT}
    case = with_recording(Case(case_id="rehearsal", input="", metadata=metadata), recording)
    return Suite(suite_id=name, suite_version="1.0.0", decisions=rules.decisions, cases=(case,))
