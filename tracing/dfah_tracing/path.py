"""Joins what the model asked for with what the tools did, in the order of the asking."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from dfah_tracing.dialects import DIALECTS
from dfah_tracing.messages import ToolRequest, ToolResponse
from dfah_tracing.model_spans import ModelSpan
from dfah_tracing.runs import TracedCall
from dfah_tracing.tool_spans import ToolSpan


@dataclass
class PathEntry:
    request: ToolRequest
    asked_ns: int
    response: ToolResponse | None = None
    execution: ToolSpan | None = None
    # Known only from the history that a later model call was given.
    is_recalled: bool = False

    @property
    def is_unanswered(self) -> bool:
        return self.response is None and self.execution is None

    def call(self, offered: tuple[str, ...]) -> TracedCall:
        request, response, execution = self.request, self.response, self.execution
        is_made_up = bool(offered) and execution is None and request.name not in offered
        failed = is_made_up or any(each.failed for each in (response, execution) if each)
        # A failed tool's span may hold a stock sentence, so prefer what the model was told.
        sources = (response, execution) if failed else (execution, response)
        results = [each.result for each in sources if each and each.result is not UNSET]
        arguments, latency_ms = request.arguments, None
        if execution is not None:
            arguments = execution.arguments if arguments is None else arguments
            latency_ms = max(0, execution.span.end_ns - execution.span.start_ns) / 1e6
        error_type, error_message = execution.error if execution and failed else (None, None)
        return TracedCall(
            name=request.name,
            call_id=request.call_id,
            arguments=arguments,
            result=results[0] if results else UNSET,
            failed=failed,
            error_type=error_type,
            error_message=error_message,
            started_ns=execution.span.start_ns if execution else None,
            latency_ms=latency_ms,
        )


def read_steps(turns: list[ModelSpan], executions: list[ToolSpan]) -> list[PathEntry]:
    dialogue = _Dialogue()
    for turn in turns:
        dialogue.follow(turn)
    steps = dialogue.steps
    for key in (_by_id, _by_arguments, _by_name):
        executions = _pair(steps, executions, key)
    # What is left was called by the program itself, or asked for in a message that is not shown.
    steps += [
        PathEntry(
            ToolRequest(each.name, each.call_id, each.arguments), each.span.start_ns, execution=each
        )
        for each in executions
    ]
    return sorted(steps, key=lambda step: step.asked_ns)


class _Dialogue:
    """Follows the model calls in order, and notes what each asked for and was told."""

    def __init__(self) -> None:
        self.steps: list[PathEntry] = []
        self._waiting: dict[str, deque[PathEntry]] = defaultdict(deque)
        self._times_asked: Counter[Hashable] = Counter()
        self._latest: list[PathEntry] = []

    def follow(self, turn: ModelSpan) -> None:
        # The newest responses first, since a provider may use one id in every turn.
        self._answer(turn.latest_responses, self._latest)
        self._recall(turn)
        self._answer(turn.responses, [])
        self._latest = self._ask(turn.requests, turn)
        # A tool that the provider runs is answered within the same turn.
        self._answer([each for message in turn.made for each in message.responses], self._latest)

    def _recall(self, turn: ModelSpan) -> None:
        """Add the calls in the turn's history whose own model span is not in the trace."""
        known_ids, known_times = set(self._waiting), self._times_asked.copy()
        recalled: list[PathEntry] = []
        for message in turn.since_user:
            unseen = []
            for request in message.requests:
                known_times[key := _by_arguments(request) or request.name] -= 1
                if known_times[key] < 0 and request.call_id not in known_ids:
                    unseen.append(request)
            if message.requests:
                recalled = self._ask(unseen, turn, is_recalled=True)
            self._answer(message.responses, recalled)

    def _ask(
        self, requests: list[ToolRequest], turn: ModelSpan, *, is_recalled: bool = False
    ) -> list[PathEntry]:
        asked = [PathEntry(each, turn.span.start_ns, is_recalled=is_recalled) for each in requests]
        for step in asked:
            self._times_asked[_by_arguments(step.request) or step.request.name] += 1
            if step.request.call_id is not None:
                self._waiting[step.request.call_id].append(step)
        self.steps += asked
        return asked

    def _answer(self, responses: list[ToolResponse], asked: list[PathEntry]) -> None:
        """By id where there is one, and otherwise by position among `asked`."""
        open_steps = iter([step for step in asked if step.response is None])
        for response in responses:
            if response.call_id is None or response.call_id not in self._waiting:
                step = next(open_steps, None)
                if step and (response.call_id is None or not _has_call_id(step.request)):
                    step.response = step.response or response
            elif queue := self._waiting[response.call_id]:
                queue.popleft().response = response


def _has_call_id(request: ToolRequest) -> bool:
    call_id = request.call_id
    return call_id is not None and all(dialect.is_call_id(call_id) for dialect in DIALECTS)


def _pair(
    steps: list[PathEntry],
    executions: list[ToolSpan],
    key: Callable[[ToolRequest | ToolSpan], Hashable | None],
) -> list[ToolSpan]:
    """Give each step the first free execution with its key. Returns those still free."""
    free: dict[Hashable, deque[ToolSpan]] = defaultdict(deque)
    for execution in executions:
        free[key(execution)].append(execution)
    free.pop(None, None)
    taken = set()
    for step in steps:
        if step.execution is not None:
            continue
        queue = free.get(key(step.request))
        # A tool that ended before the model was even called is not the one it asked for.
        while queue and not step.is_recalled and queue[0].span.end_ns < step.asked_ns:
            queue.popleft()
        if queue:
            step.execution = queue.popleft()
            taken.add(id(step.execution))
    return [each for each in executions if id(each) not in taken]


def _by_id(call: ToolRequest | ToolSpan) -> Hashable | None:
    return None if call.call_id is None else (call.name, "id", call.call_id)


def _by_arguments(call: ToolRequest | ToolSpan) -> Hashable | None:
    if call.arguments is None:
        return None
    # LangChain reduces a lone argument to its bare value.
    values = list(call.arguments.values())
    return call.name, _frozen(values[0] if len(values) == 1 else call.arguments)


def _by_name(call: ToolRequest | ToolSpan) -> Hashable:
    return call.name


def _frozen(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(member)) for key, member in value.items())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def mark_side_conversations(turns: list[ModelSpan]) -> None:
    """Without tool spans, a model call made by a tool shows only by when it happens: after the
    model has asked for the tool, before it gets the result, and in a conversation of its own.
    """
    last_told = {
        response.call_id: turn.span.start_ns for turn in turns for response in turn.latest_responses
    }
    own_ids: set[str | None] = set()
    busy_from = busy_until = 0
    for turn in turns:
        continues = any(each.call_id in own_ids for each in turn.responses)
        if not continues and busy_from <= turn.span.start_ns and turn.span.end_ns < busy_until:
            turn.is_nested = True
        elif ids := {each.call_id for each in turn.requests if each.call_id}:
            own_ids |= ids
            busy_from, busy_until = turn.span.end_ns, max(last_told.get(each, 0) for each in ids)
