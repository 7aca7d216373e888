"""Looks for signs that a run made other calls than those that were read."""

import re
from bisect import bisect_left, bisect_right
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

from dfah_tracing.blocks import Runner
from dfah_tracing.dialect import Dialect
from dfah_tracing.dialects import DIALECTS, KEYS, overrides
from dfah_tracing.model_spans import ModelSpan
from dfah_tracing.path import PathEntry, ToolPath
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.tree import Tree, is_agent_run
from dfah_tracing.usage import reported_tokens
from dfah_tracing.values import HIDDEN, as_traced, first_text, members

_CALL = r"(?:tool|function)[_-]?(?:calls?|use)"
_ENDS_IN_CALLS = re.compile(_CALL, re.IGNORECASE)
_CALL_KEY = re.compile(rf"(?:^|\.){_CALL}(?:\.|$)", re.IGNORECASE)
# A member that holds calls, or a type that names one, in JSON or in a repr.
_CALL_IN_TEXT = re.compile(
    rf"""{_CALL}["']?\s*[:=]\s*(?:\[\s*[^\s\]]|\{{\s*["'])"""
    r"""|type["']?\s*[:=]\s*["'][\w-]*(?:[_-]call|tool_use)["']""",
    re.IGNORECASE,
)
_OF_REQUEST = re.compile(r"input|prompt|request|parameters|usage|token", re.IGNORECASE)
_OF_REPLY = re.compile(r"output|response|completion|result", re.IGNORECASE)
_HOSTED_TOOL = re.compile(
    r"(web|file|google|tool|x)_?search|web_fetch|url_?context|code_?(interpreter|execution)"
    r"|image_generation|mcp(_servers|_toolset)?$|provider",
    re.IGNORECASE,
)
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "description")


def unknown_blocks(turns: list[ModelSpan]) -> tuple[str, ...]:
    """In the replies, and in the history of the first model call, whose replies are not seen."""
    history = [each for turn in turns[:1] for each in turn.since_user if each.role == "assistant"]
    messages = [*history, *(message for turn in turns for message in turn.made)]
    return tuple(sorted({kind for message in messages for kind in message.unknown}))


def hints_at_unseen_calls(turns: list[ModelSpan], path: ToolPath) -> bool:
    unasked = [step.execution for step in path.steps if step.is_unasked and step.execution]
    if path.has_stray_result:
        return True
    # A span's name stands in for its tool's, unless the span may be a call that has another name.
    is_span_missing = any(step.execution is None for step in path.steps)
    if any(not each.is_named and (is_span_missing or each.is_wrapped) for each in unasked):
        return True
    if any(turn.made for turn in turns):
        return any(not turn.made or (not turn.requests and _tells_of_calls(turn)) for turn in turns)
    # With no reply in sight the tools' spans are the path, if the model went on after the last.
    if turns and any(each.span.start_ns > turns[-1].span.start_ns for each in unasked):
        return True
    return sum(map(_ends_in_calls, turns)) > len(path.steps)


def may_hold_nested_calls(
    tree: Tree, turns: list[ModelSpan], steps: list[PathEntry], offered: tuple[str, ...]
) -> bool:
    """A sub-agent's calls pass for the run's own once a span that ties them to its tool is lost.

    They then begin while that tool is at work, and either they hang from another place than it
    does, or it lacks the span that they have.
    """
    if not (overlaps := _calls_meanwhile(steps)):
        return False
    askers = {turn.span.start_ns: turn.span for turn in turns}

    def place(step: PathEntry) -> str | None:
        own = step.execution.span if step.is_unasked and step.execution else None
        return tree.absent_parent(own or askers[step.asked_ns])

    places = list(map(place, steps))
    # Running totals, so that a stretch of any length is checked at once.
    moves = [0, *accumulate(one != other for one, other in pairwise(places))]
    executed = [0, *accumulate(bool(step.execution) and not step.is_unasked for step in steps)]
    for at, (first, end) in overlaps.items():
        if places[first] != places[at] or moves[end - 1] > moves[first]:
            return True
        if steps[at].execution is None and executed[end] > executed[first]:
            call = steps[at].call(offered)
            # One that was refused never ran, and so has no span.
            if call and not (call.failed or call.is_hosted):
                return True
    return False


def _calls_meanwhile(steps: list[PathEntry]) -> dict[int, tuple[int, int]]:
    """By the position of a step, the slice of those that begin while its tool is at work."""
    starts = [step.asked_ns for step in steps]
    overlaps = {}
    for at, step in enumerate(steps):
        until_ns = step.told_ns or (step.execution.span.end_ns if step.execution else 0)
        first, end = bisect_right(starts, step.asked_ns), bisect_left(starts, until_ns)
        if first < end:
            overlaps[at] = first, end
    return overlaps


def may_have_lost_hosted_calls(
    tree: Tree, turns: list[ModelSpan], steps: list[PathEntry], answer: str | None
) -> bool:
    """A call that the provider ran has no span but that of the reply, so it is lost with it."""
    if not (_lacks_asking_reply(turns, steps) or _lacks_last_reply(tree, turns, steps, answer)):
        return False
    has_hosted_call = any(step.request.runner is Runner.PROVIDER for step in steps)
    return has_hosted_call or any(map(_offers_hosted_tool, turns))


def _lacks_asking_reply(turns: list[ModelSpan], steps: list[PathEntry]) -> bool:
    """A model was given the result of a call that no reply asked for."""
    unasked = {step.request.call_id for step in steps if step.is_unasked} - {None}
    return bool(unasked) and any(
        each.call_id in unasked for turn in turns for each in turn.latest_responses
    )


def _lacks_last_reply(
    tree: Tree, turns: list[ModelSpan], steps: list[PathEntry], answer: str | None
) -> bool:
    """The last reply asks for tools, which ran, and the agent is seen to have gone on."""
    if not turns or not (requests := turns[-1].open_requests):
        return False
    last, asked = turns[-1], [step for step in steps if step.request in requests]
    ran = [step.execution for step in asked if step.execution]
    if not ran or len(ran) < len(asked):
        return False
    around = list(tree.ancestors(last.span))
    done_ns = max(each.span.end_ns for each in ran)
    # The step that calls the model ran once more, with no reply in it.
    if around and any(s.name == around[0].name and s.start_ns >= done_ns for s in tree.spans):
        return True
    if (agent := next(filter(is_agent_run, around), None)) is None:
        return False
    if _input_tokens(agent) > sum(map(_input_tokens, tree.of_kind(SpanKind.MODEL))) > 0:
        return True
    # An agent may stop at a tool, and then answers with its result or with what the model said.
    if not answer or answer.strip() == (last.text or "").strip():
        return False
    return all(each.result != as_traced(answer) for each in ran)


def _input_tokens(span: Span) -> int:
    tokens = reported_tokens(span.attributes)
    return tokens.input if tokens else 0


def lacks_tool_span(tree: Tree, turns: list[ModelSpan]) -> bool:
    """With no reply in sight, only the way in which a framework lays out its spans can tell."""
    if any(turn.made for turn in turns):
        return False
    return any(says(tree.spans) for says in overrides(Dialect.lacks_tool_span))


def may_hide_hosted_calls(turns: list[ModelSpan]) -> bool:
    """Whether the provider could run a tool, and nothing says that the spans would show it."""
    if any(each.runner is Runner.PROVIDER for turn in turns for each in turn.requests):
        return False
    return any(
        not turn.has_reply_body
        and not any(says(turn.span) for says in overrides(Dialect.lists_hosted_calls))
        and _offers_hosted_tool(turn)
        for turn in turns
    )


def _offers_hosted_tool(turn: ModelSpan) -> bool:
    for dialect in DIALECTS:
        settings = dialect.request_settings(turn.span)
        if any(settings.get(key) is not None for key in ("web_search_options", "mcp_servers")):
            return True
        if any(map(_is_hosted_tool, dialect.tools_offered(turn.span))):
            return True
    return False


def _is_hosted_tool(described: Any) -> bool:
    tool = members(described)
    if kind := first_text(tool, "type"):
        return bool(_HOSTED_TOOL.match(kind))
    # Without a type, a function of the user's own is known by its schema.
    if name := first_text(tool, "name"):
        return tool.keys().isdisjoint(_SCHEMAS) and bool(_HOSTED_TOOL.match(name))
    return any(value is not None and _HOSTED_TOOL.match(key) for key, value in tool.items())


def _ends_in_calls(turn: ModelSpan) -> bool:
    reasons = [turn.span.attributes.get(key) for key in KEYS.finish_reason]
    reasons += (message.finish_reason for message in turn.made)
    return any(_ENDS_IN_CALLS.search(str(reason)) for reason in reasons if reason)


def _tells_of_calls(turn: ModelSpan) -> bool:
    """Whether anything on the span of a reply with no call says that it had some."""
    if _ends_in_calls(turn):
        return True
    if turn.has_reply_body:  # It was read whole.
        return False
    is_quoting = any(_CALL_IN_TEXT.search(text) for each in turn.made for text in each.texts)
    for key, value in turn.span.attributes.items():
        if not value or value in ("[]", "{}", "null", HIDDEN):
            continue
        holds_calls, holds_reply = _holds(key)
        if holds_calls or (holds_reply and not is_quoting and _CALL_IN_TEXT.search(str(value))):
            return True
    return False


@lru_cache(maxsize=1024)
def _holds(key: str) -> tuple[bool, bool]:
    """Whether an attribute is named for the calls in a reply, and whether for a reply."""
    if _OF_REQUEST.search(key):
        return False, False
    return bool(_CALL_KEY.search(key)), bool(_OF_REPLY.search(key))
