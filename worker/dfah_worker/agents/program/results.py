"""Turns what a program printed, and what the gateway saw, into its result."""

from msgspec.structs import replace

from dfah_protocol.log import log
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.redaction import mask
from dfah_protocol.trace_notes import TraceNotes
from dfah_tracing.exchanges import read_exchanges
from dfah_tracing.runs import AgentRun, ModelCall, TracedCall
from dfah_worker.agents.observed import observed_result, with_notes
from dfah_worker.agents.program.routes import Purpose
from dfah_worker.agents.program.traffic import Traffic
from dfah_worker.agents.results import DetailedResult
from dfah_worker.commands import LONGEST_OUTPUT, Ended
from dfah_worker.processes import crash_kind

_SHOWN_OF_STDERR = 2000


def program_result(
    manifest: Manifest, ended: Ended, traffic: Traffic, needs_decision: bool
) -> DetailedResult:
    run = read_exchanges(traffic.exchanges())
    if isinstance(run, AgentRun) and (unpriced := traffic.unpriced()):
        run = replace(run, model_calls=run.model_calls + (ModelCall(),) * unpriced)
    answer = "" if ended.exit_code is None else ended.stdout.decode("utf-8-sig", "replace")
    result = observed_result(manifest, answer.strip(), run, needs_decision)
    if traffic.reached_cost_limit:
        if not any(each.was_taken for each in traffic.requests):
            result = replace(result, cost_usd=0.0)  # Earlier turns spent it all.
        if problem := traffic.problem or _unread(traffic) or result.problem:
            return replace(result, problem=("cost_limit", problem[1]))
        return replace(result, cut_short="cost_limit")
    problem = traffic.problem or _failure(ended) or _unread(traffic) or result.problem
    if refusals := traffic.lasting_errors():
        log.warning("request_refused", error=mask(str(refusals[0])))
        result = with_notes(result, TraceNotes(refused_requests=len(refusals)))
    return replace(result, problem=problem)


def calls_so_far(traffic: Traffic) -> tuple[TracedCall, ...]:
    run = read_exchanges(traffic.exchanges())
    return (run.calls or ()) if isinstance(run, AgentRun) else ()


def _failure(ended: Ended) -> tuple[str, str] | None:
    if ended.exit_code is None:
        return "output_too_long", (
            f"the program printed more than {LONGEST_OUTPUT >> 20} MB; "
            "print only the answer to stdout, and the rest to stderr"
        )
    if ended.exit_code:
        # Masked before it is cut, since half of a secret would not be recognised.
        said = mask(ended.end_of_stderr.decode(errors="replace")).strip()[-_SHOWN_OF_STDERR:]
        return crash_kind(ended.exit_code), f"the program failed. Its stderr ends:\n{said}"
    try:
        ended.stdout.decode()
    except UnicodeDecodeError:
        return "output_not_utf8", "the program's output is not UTF-8; have it print UTF-8"
    return None


def _unread(traffic: Traffic) -> tuple[str, str] | None:
    for each in traffic.requests:
        if each.purpose is Purpose.UNKNOWN and each.was_taken:
            return "unknown_request", (
                f"the program posted to {each.path[:100]!r}, where tool calls would go unseen; "
                "only Chat Completions, Responses, Anthropic Messages and Gemini are read"
            )
    return None
