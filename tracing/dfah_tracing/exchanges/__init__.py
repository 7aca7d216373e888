"""Reads a run from the requests that an agent sent its model, and the replies."""

from collections.abc import Iterable

from msgspec.structs import replace

from dfah_protocol.canonical import bytes_hash, encode_plain
from dfah_protocol.request_parts import payload_part_hashes
from dfah_tracing import ends
from dfah_tracing.exchanges.following import Exchange, Follower, Round
from dfah_tracing.exchanges.loops import own_rounds
from dfah_tracing.pairs import last_user_message
from dfah_tracing.path import PathEntry, content_gaps, hidden_path
from dfah_tracing.runs import AgentRun, ModelCall, TracedCall, Unavailable

__all__ = ["Exchange", "read_exchanges"]


def read_exchanges(exchanges: Iterable[Exchange]) -> AgentRun | Unavailable:
    """They are all of one run's, in any order, with those that failed and were sent again."""
    try:
        return _read(sorted(exchanges, key=lambda each: each.started_ns))
    except (RecursionError, UnicodeError):
        return Unavailable.UNKNOWN_CONTENT


def _read(exchanges: list[Exchange]) -> AgentRun | Unavailable:
    follower = Follower()
    for exchange in exchanges:
        follower.follow(exchange)
    if not (rounds := follower.rounds):
        return Unavailable.NO_REQUESTS
    kept = follower.without_retried()
    own, is_tangled = own_rounds(kept)
    last = max(own, key=lambda each: each.exchange.ended_ns)
    steps = [step for each in own for step in each.steps]
    output = ends.answer_of(last.made, steps)
    round_of = {id(step): each for each in own for step in each.steps}
    calls = tuple(filter(None, (_call(step, round_of[id(step)]) for step in steps)))

    unknown = _unknown(own, steps)
    if unknown:
        missing = hidden_path(Unavailable.UNKNOWN_CONTENT)
    elif not all(each.reply.is_whole for each in own):
        missing = hidden_path(Unavailable.CUT_REPLY)
    elif any(each.has_stray_result for each in own):
        missing = hidden_path(Unavailable.STRAY_RESULT)
    else:
        missing = hidden_path(Unavailable.TANGLED_LOOPS) if is_tangled else content_gaps(calls)
    given = rounds[0].given
    spoke = last_user_message(given)
    if spoke < 0 or not given[spoke].texts or ends.is_not_text(given[spoke]):
        missing["input"] = Unavailable.NOT_TEXT
    if output is None:
        missing["output"] = Unavailable.PARTIAL_RUN
    model_calls = tuple(map(_model_call, rounds))
    if not all(call.tokens for call in model_calls):
        missing["tokens"] = Unavailable.NO_USAGE
    request_hash, request_parts = _first_request(rounds)
    names = {name for each in own for name in each.exchange.request.tools}
    nested = {step.request.name for each in kept if each.is_nested for step in each.steps}
    return AgentRun(
        trace_id="",
        started_ns=exchanges[0].started_ns,
        ended_ns=max(each.ended_ns for each in exchanges),
        agent_name=None,
        input=None if "input" in missing else given[spoke].text,
        calls=None if "path" in missing else calls,
        output=output,
        failed=False,
        model_calls=model_calls,
        missing=missing,
        earlier_turns=sum(message.is_from_user for message in given[: max(0, spoke)]),
        tools_offered=tuple(sorted(name for name in names if not ends.is_output_tool(name, []))),
        request_hash=request_hash,
        request_parts=request_parts,
        unknown=unknown,
        nested_tools=tuple(sorted(nested)),
    )


def _call(step: PathEntry, asker: Round) -> TracedCall | None:
    call = step.call(asker.offered)
    # Who forces a call wants its arguments, and owes the model no result.
    if call and step.is_unanswered and call.name == asker.exchange.request.forced_tool:
        return replace(call, may_hide_failure=True)
    return call


def _unknown(rounds: list[Round], steps: list[PathEntry]) -> tuple[str, ...]:
    found = {kind for each in rounds for message in each.made for kind in message.unknown}
    for each in rounds:
        if not each.exchange.request.body:
            found.add("a request that is no JSON object")
        # Of a reply that broke off, the pieces are expected not to fit.
        if (each.reply.is_whole or not each.reply.has_output) and (problem := each.reply.problem):
            found.add(f"a reply: {problem}")
    # In a request, a block matters only if it may be a result that is missing.
    if any(step.is_unanswered for step in steps):
        found |= {kind for each in rounds[1:] for message in each.given for kind in message.unknown}
    return tuple(sorted(found))


def _model_call(each: Round) -> ModelCall:
    request, reply = each.exchange.request, each.reply
    return ModelCall(
        model=request.model or reply.model,
        response_model=reply.model,
        parameters=request.settings,
        tokens=reply.tokens,
        unknown_counts=tuple(reply.unknown_counts),
        nested=each.is_nested,
    )


def _first_request(rounds: list[Round]) -> tuple[str, bytes]:
    """Where a run starts with several requests at once, any of them may have come first."""
    until_ns = rounds[0].exchange.ended_ns
    opening = [rounds[0], *(each for each in rounds[1:] if each.exchange.started_ns < until_ns)]
    asked = {_encoded(each.exchange.request.question): each for each in opening}
    whole = bytes_hash(b"\n".join(sorted(asked)))
    parts = payload_part_hashes(asked[min(asked)].exchange.request.question, whole)
    return whole, parts or b""


def _encoded(question: dict[str, object]) -> bytes:
    try:
        return encode_plain(question)
    except ValueError:
        return ascii(question).encode()
