"""Follows a run's requests in order, and finds in each the results of earlier replies' calls.

Calls are taken from replies. A history only supplies their results, so it may be trimmed,
summarised or kept by the provider.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import msgspec

from dfah_tracing.apis import Reply, Request
from dfah_tracing.blocks import Runner, ToolRequest
from dfah_tracing.messages import Message, read_message
from dfah_tracing.pairs import Pair, last_user_message, paired
from dfah_tracing.path import PathEntry, by_arguments

_encode = msgspec.msgpack.Encoder().encode


class Exchange(NamedTuple):
    request: Request
    # None if the provider refused the request, or never answered.
    reply: Reply | None
    started_ns: int
    ended_ns: int


@dataclass(eq=False)
class Round:
    """A request that a model worked on, and so one that is paid for."""

    exchange: Exchange
    reply: Reply
    given: list[Message]
    made: list[Message]
    steps: list[PathEntry] = field(default_factory=list)
    # The round whose calls this one's request answers.
    follows: "Round | None" = None
    has_stray_result: bool = False
    is_nested: bool = False
    was_sent_again: bool = False

    @property
    def offered(self) -> tuple[str, ...]:
        """Empty unless it is known to be every tool that the model could call."""
        request = self.exchange.request
        return request.tools if self.steps and request.names_every_tool else ()


class _Prefix(NamedTuple):
    """A node in the tree of all histories so far. Each message is read once, however often sent."""

    message: Message
    longer: dict[Hashable, "_Prefix"]


class Follower:
    def __init__(self) -> None:
        self.rounds: list[Round] = []
        self._histories: dict[Hashable, _Prefix] = {}
        # The rounds that have a call with no result yet.
        self._open: list[Round] = []
        self._known_ids: set[str | None] = set()
        self._known_calls: set[Hashable] = set()

    def follow(self, exchange: Exchange) -> None:
        reply = exchange.reply
        is_refused = reply is None or (reply.error and not (reply.has_output or reply.tokens))
        given, seen = self._history(exchange.request, remember=not is_refused)
        if reply is None or is_refused:
            # The tools ran, even if the model never got to hear of it.
            self._take_results(exchange, given, seen, None)
            return
        current = Round(exchange, reply, given, reply.messages)
        self._take_results(exchange, given, seen, current)
        if reply.is_whole:
            self._take_calls(current)
        self.rounds.append(current)
        self._open = [each for each in (*self._open, current) if _waiting(each)]

    def _history(self, request: Request, *, remember: bool) -> tuple[list[Message], int]:
        """The messages, and how many of the first ones an earlier request began with."""
        messages, seen, level = [], 0, self._histories
        for raw in request.raw_messages:
            if (node := level.get(key := _key(raw))) is None:
                node = _Prefix(read_message(raw), {})
                if remember:
                    level[key] = node
            else:
                seen += 1
            messages.append(node.message)
            level = node.longer
        return messages, seen

    def _take_results(
        self, exchange: Exchange, given: list[Message], seen: int, current: Round | None
    ) -> None:
        askers = [each for each in self._open if each.exchange.started_ns < exchange.started_ns]
        for each in askers:
            has_ended = each.exchange.ended_ns <= exchange.started_ns
            each.was_sent_again |= has_ended and each.exchange.request == exchange.request
        # The likeliest first: the one with the most history in common, and then the newest.
        likely = [each for each in askers if not each.was_sent_again]
        likely = sorted(likely, key=lambda each: _in_common(each.given, given))[::-1]
        seen = _news_start(given, seen, likely)
        pairs = paired(given[seen:])
        told = [pair for pair in pairs if pair.response]
        # A request goes on from one reply. Any other's result must name its call beyond doubt.
        tests = (_is_same_call, _has_same_id, _has_same_arguments, self._has_new_name)
        found = (each for test in tests for each in likely if any(_results(each, told, test)))
        followed = next(found, None)
        answered: set[int] = set()
        tries = [(followed, test) for test in tests if followed]
        for asker, test in [*tries, *((each, self._is_new_result) for each in askers)]:
            for step, pair in _results(asker, told, test):
                if id(step) in answered:
                    continue
                answered.add(id(step))
                told.remove(pair)
                step.response = pair.response
                if current is not None:
                    step.told_ns, current.follows = exchange.started_ns, current.follows or asker
        if current is not None:
            spoke = last_user_message(given) - seen
            for pair in told:
                if pair.at > spoke:
                    self._take_unasked(pair, current)
            for pair in pairs:
                self._know(pair)

    def _is_new_result(self, asked: ToolRequest, pair: Pair) -> bool:
        return _has_same_id(asked, pair) and not self._is_known(pair)

    def _has_new_name(self, asked: ToolRequest, pair: Pair) -> bool:
        """A program may change a call's arguments and id, or leave the call out of the history."""
        assert pair.response is not None
        if pair.request is None:
            has_ids = asked.call_id and pair.response.call_id
            return not has_ids and pair.response.name == asked.name
        return pair.request.name == asked.name and not self._is_known(pair)

    def _is_known(self, pair: Pair) -> bool:
        assert pair.response is not None
        if pair.response.call_id:
            return pair.response.call_id in self._known_ids
        return pair.request is not None and by_arguments(pair.request) in self._known_calls

    def _know(self, pair: Pair) -> None:
        if pair.request:
            self._known_calls.add(by_arguments(pair.request))
        self._known_ids |= {each.call_id for each in (pair.request, pair.response) if each}

    def _take_unasked(self, pair: Pair, current: Round) -> None:
        """A call that the program made of its own accord, or took from a reply that broke off."""
        if self._is_known(pair):
            return
        if pair.request is None:
            current.has_stray_result = True
        elif pair.request.runner is Runner.AGENT:
            now_ns = current.exchange.started_ns
            current.steps.append(
                PathEntry(pair.request, now_ns, pair.response, is_recalled=True, told_ns=now_ns)
            )

    def _take_calls(self, current: Round) -> None:
        for pair in paired(current.made):
            if pair.request is not None:
                step = PathEntry(pair.request, current.exchange.ended_ns, pair.response)
                step.batch = len(self.rounds)
                current.steps.append(step)
                continue
            # The provider paused, or waited for approval, between a call of its own and the result.
            earlier = (step for each in reversed(self.rounds) for step in each.steps)
            if paused := next((step for step in earlier if _has_same_id(step.request, pair)), None):
                paused.response = pair.response
            else:
                current.has_stray_result = True
            self._know(pair)

    def without_retried(self) -> list[Round]:
        """A reply that came to nothing is no step if the same request was then sent again."""
        kept: list[Round] = []
        for each in self.rounds:
            first = next((old for old in reversed(kept[-16:]) if _is_retry(old, each)), None)
            if first is not None:
                kept.remove(first)
                each.follows = first.follows
                each.has_stray_result |= first.has_stray_result
                each.steps[:0] = [step for step in first.steps if step.is_recalled]
            kept.append(each)
        return kept


def _key(raw: Any) -> Hashable:
    try:
        return _encode(raw)
    except (ValueError, OverflowError):
        return ascii(raw)


def _waiting(each: Round) -> bool:
    return any(step.told_ns is None and step.request.runner is Runner.AGENT for step in each.steps)


def _in_common(ours: list[Message], theirs: list[Message]) -> int:
    return sum(one is other for one, other in zip(ours, theirs, strict=False))


def _news_start(given: list[Message], seen: int, askers: list[Round]) -> int:
    """From where a history may answer the askers' calls, given that `seen` messages are old."""
    # One that holds only results continues a history that the provider keeps.
    if not any(each.role == "assistant" for each in given):
        return 0
    # A loop may go exactly as an earlier one did.
    for asker in askers:
        size = len(asker.given)
        if size < seen and _in_common(asker.given, given) == size:
            roles = [role for role, _ in groupby(each.role for each in given[size:])]
            seen = size if roles.count("assistant") == 1 else seen
    if seen < len(given) and given[seen].responses:  # Back to the calls that these answer.
        while seen and given[seen].responses:
            seen -= 1
        while seen and given[seen - 1].requests:
            seen -= 1
    return seen


def _results(
    asker: Round, told: list[Pair], fits: Callable[[ToolRequest, Pair], bool]
) -> Iterator[tuple[PathEntry, Pair]]:
    """From the end, since a history may hold older calls that look the same."""
    for step in reversed(asker.steps):
        is_open = step.told_ns is None and step.request.runner is Runner.AGENT
        if is_open and (pair := next((p for p in reversed(told) if fits(step.request, p)), None)):
            yield step, pair


def _has_same_id(asked: ToolRequest, pair: Pair) -> bool:
    is_named_so = pair.request is None or pair.request.name == asked.name
    told_id = pair.response and pair.response.call_id
    return is_named_so and asked.call_id is not None and asked.call_id == told_id


def _has_same_arguments(asked: ToolRequest, pair: Pair) -> bool:
    return pair.request is not None and (pair.request.name, pair.request.arguments) == (
        asked.name,
        asked.arguments,
    )


def _is_same_call(asked: ToolRequest, pair: Pair) -> bool:
    return _has_same_id(asked, pair) and _has_same_arguments(asked, pair)


def _is_retry(first: Round, second: Round) -> bool:
    asked = [step for step in first.steps if not step.is_recalled]
    if any(step.response and step.request.runner is Runner.AGENT for step in asked):
        return False
    if second.follows not in (None, first.follows):
        return False
    # Requests that are sent side by side, as for a vote, are each meant. But a client that gives
    # up on a slow reply sends its retry before the gateway has seen the first one end.
    is_beside = first.reply.is_whole and second.exchange.started_ns < first.exchange.ended_ns
    if is_beside and (not _waiting(first) or _waiting(second)):
        return False
    return first.exchange.request == second.exchange.request
