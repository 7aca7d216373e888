"""Joins what the model asked for with what the tools did, in the order of the asking."""

import math
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import UNSET

from dfah_tracing.blocks import Runner, ToolRequest, ToolResponse, reports_error
from dfah_tracing.dialect import Dialect
from dfah_tracing.dialects import overrides
from dfah_tracing.model_spans import ModelSpan
from dfah_tracing.runs import Channel, TracedCall, Unavailable
from dfah_tracing.tool_spans import ToolSpan

_DEFAULT_REPR = re.compile(r" object at 0x[0-9a-fA-F]+>")


@dataclass
class PathEntry:
    request: ToolRequest
    asked_ns: int
    response: ToolResponse | None = None
    execution: ToolSpan | None = None
    # Known only from the history that a later model call was given.
    is_recalled: bool = False
    # The model asked for no such call, as far as the trace shows.
    is_unasked: bool = False
    # The start of the model call that was given the response.
    told_ns: int | None = None
    batch: int | None = None

    @property
    def is_unanswered(self) -> bool:
        # A provider need not show the result of a tool that it ran.
        is_hosted = self.request.runner is Runner.PROVIDER
        return self.response is None and self.execution is None and not is_hosted

    def call(self, offered: tuple[str, ...]) -> TracedCall | None:
        call: TracedCall | None = self._call(offered)
        for corrected in overrides(Dialect.corrected_call):
            call = call and corrected(call)
        return call

    def _call(self, offered: tuple[str, ...]) -> TracedCall:
        request, response, execution = self.request, self.response, self.execution
        is_unlisted = bool(offered) and request.name not in offered
        is_only_told = response is not None and execution is None and request.runner is Runner.AGENT
        failed = (is_unlisted and is_only_told) or any(
            each.failed or reports_error(each.result) for each in (response, execution) if each
        )
        has_no_flag = response is not None and response.failed is None
        # A failed tool's span may hold a stock sentence, so prefer what the model was told.
        sources = (response, execution) if failed else (execution, response)
        results = [each.result for each in sources if each and each.result is not UNSET]
        results.sort(key=_has_address)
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
            may_hide_failure=is_only_told and has_no_flag and not failed,
            error_type=error_type,
            error_message=error_message,
            started_ns=execution.span.start_ns if execution else None,
            latency_ms=latency_ms,
            is_hosted=request.runner is Runner.PROVIDER,
            batch=self.batch if request.runner is Runner.AGENT else None,
        )


def _has_address(result: Any) -> bool:
    """A span may hold the repr of an object in place of its content. That differs every time."""
    return isinstance(result, str) and bool(_DEFAULT_REPR.search(result))


def hidden_path(reason: Unavailable) -> dict[Channel, Unavailable]:
    return {"path": reason, "arguments": reason, "results": reason}


def content_gaps(calls: tuple[TracedCall, ...]) -> dict[Channel, Unavailable]:
    """Of calls that were read from whole messages. Unreadable arguments are the model's doing."""
    gaps: dict[Channel, Unavailable] = {}
    if any(call.arguments is None and call.is_hosted for call in calls):
        gaps["arguments"] = Unavailable.UNSEEN_HOSTED_CALLS
    if any(call.result is UNSET and not (call.failed or call.is_hosted) for call in calls):
        gaps["results"] = Unavailable.PARTIAL_RUN
    return gaps


class ToolPath(NamedTuple):
    steps: list[PathEntry]
    # The model was given the result of a call that is not among the steps.
    has_stray_result: bool


def read_path(turns: list[ModelSpan], executions: list[ToolSpan]) -> ToolPath:
    dialogue = _Dialogue()
    for turn in turns:
        dialogue.follow(turn)
    steps = dialogue.steps
    for key in (_by_id, by_arguments, _by_name):
        executions = _pair(steps, executions, key)
    # What is left was called by the program itself, or asked for in a message that is not shown.
    for each in executions:
        steps.append(PathEntry(each.request, each.span.start_ns, execution=each, is_unasked=True))
    strays = dialogue.stray_ids - {each.call_id for each in executions}
    unnumbered = sum(each.call_id is None for each in executions)
    return ToolPath(sorted(steps, key=lambda step: step.asked_ns), len(strays) > unnumbered)


class _Dialogue:
    """Follows the model calls in order, and notes what each asked for and was told."""

    def __init__(self) -> None:
        self.steps: list[PathEntry] = []
        self._waiting: dict[str, deque[PathEntry]] = defaultdict(deque)
        self._times_asked: Counter[Hashable] = Counter()
        self._times_given: Counter[str] = Counter()
        self._latest: list[PathEntry] = []
        self._told_ids: set[str | None] = {None}
        self._now_ns = 0
        # How many messages the last model call was given.
        self._shown = 0
        # Of the results that answer no call that was seen.
        self.stray_ids: set[str | None] = set()

    def follow(self, turn: ModelSpan) -> None:
        self._now_ns = turn.span.start_ns
        # The newest responses first, since a provider may use one id in every turn.
        self._answer(self._responses_to_latest(turn), self._latest)
        self._shown = len(turn.given)
        self._recall(turn)
        self._answer(turn.responses, [])
        self._latest, self._now_ns = [], turn.span.end_ns
        for message in turn.made:
            self._latest += self._ask(message.requests, turn)
            # A tool that the agent does not run itself is answered within the same turn.
            ran = [step for step in self._latest if step.request.runner is not Runner.AGENT]
            self._answer(message.responses, ran or self._latest)
        self._latest = [step for step in self._latest if step.request.runner is Runner.AGENT]
        self._batch(self._latest)
        told = {each.call_id for m in (*turn.since_user, *turn.made) for each in m.responses}
        # A framework may give a call another id in the history than it had in the reply.
        told -= {each.call_id for message in turn.since_user for each in message.requests}
        self.stray_ids |= {each for each in told - self._told_ids if each not in self._waiting}

    def _responses_to_latest(self, turn: ModelSpan) -> list[ToolResponse]:
        """If a model's span was lost, the newest answer its calls, and only ids would show that."""
        requests: list[ToolRequest] = []
        responses: list[ToolResponse] = []
        for message in turn.given[self._shown :]:
            if responses and message.role == "assistant":  # A later reply.
                asked = [by_arguments(step.request) for step in self._latest]
                if list(map(by_arguments, requests)) == asked:
                    return responses
                break
            requests += message.requests
            responses += message.responses
        return turn.latest_responses

    def _recall(self, turn: ModelSpan) -> None:
        """Add the calls in the turn's history whose own model span is not in the trace."""
        known_ids, known_times = set(self._waiting), self._times_asked.copy()
        recalled: list[PathEntry] = []
        for message in turn.since_user:
            unseen = []
            for request in message.requests:
                known_times[key := by_arguments(request) or request.name] -= 1
                if known_times[key] < 0 and request.call_id not in known_ids:
                    unseen.append(request)
                else:
                    self._complete(request)
            if message.requests:
                recalled = self._ask(unseen, turn, is_recalled=True)
                self._batch(recalled)
            self._answer(message.responses, recalled)

    def _batch(self, steps: list[PathEntry]) -> None:
        for step in steps:
            step.batch = len(self.steps)

    def _complete(self, repeated: ToolRequest) -> None:
        """The history may show the arguments that the reply's own span left out."""
        if repeated.call_id is None or repeated.arguments is None:
            return
        same = [step for step in self._latest if step.request[:2] == repeated[:2]]
        # A provider that uses one id in every turn has older calls under it too.
        if len(same) == 1 == self._times_given[repeated.call_id] and not same[0].request.arguments:
            same[0].request = same[0].request._replace(arguments=repeated.arguments)

    def _ask(
        self, requests: list[ToolRequest], turn: ModelSpan, *, is_recalled: bool = False
    ) -> list[PathEntry]:
        asked = [PathEntry(each, turn.span.start_ns, is_recalled=is_recalled) for each in requests]
        for step in asked:
            self._times_asked[by_arguments(step.request) or step.request.name] += 1
            if step.request.call_id is not None:
                self._times_given[step.request.call_id] += 1
                self._waiting[step.request.call_id].append(step)
        self.steps += asked
        return asked

    def _answer(self, responses: list[ToolResponse], asked: list[PathEntry]) -> None:
        """By id where there is one, and otherwise by position among `asked`."""
        unmatched = []
        for response in responses:
            if response.call_id is None or response.call_id not in self._waiting:
                unmatched.append(response)
            elif queue := self._waiting[response.call_id]:
                self._tell(queue.popleft(), response)
        open_steps = [step for step in asked if step.response is None]
        for step, response in zip(open_steps, unmatched, strict=False):
            if response.call_id is None or not _has_call_id(step.request):
                self._tell(step, response)

    def _tell(self, step: PathEntry, response: ToolResponse) -> None:
        step.response, step.told_ns = response, self._now_ns
        self._told_ids.add(response.call_id)


def _has_call_id(request: ToolRequest) -> bool:
    call_id = request.call_id
    return call_id is not None and all(says(call_id) for says in overrides(Dialect.is_call_id))


def _pair(
    steps: list[PathEntry],
    executions: list[ToolSpan],
    key: Callable[[ToolRequest | ToolSpan], Hashable | None],
) -> list[ToolSpan]:
    """Give each step the first free execution with its key. Returns those still free."""
    if not executions:
        return []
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
        # One that started after the result was told belongs to a retry with the same arguments.
        if queue and key is by_arguments and queue[0].span.start_ns > (step.told_ns or math.inf):
            continue
        if queue:
            step.execution = queue.popleft()
            taken.add(id(step.execution))
    return [each for each in executions if id(each) not in taken]


def _by_id(call: ToolRequest | ToolSpan) -> Hashable | None:
    return None if call.call_id is None else (call.name, "id", call.call_id)


def by_arguments(call: ToolRequest | ToolSpan) -> Hashable | None:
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
        elif ids := {each.call_id for each in turn.open_requests if each.call_id}:
            own_ids |= ids
            busy_from, busy_until = turn.span.end_ns, max(last_told.get(each, 0) for each in ids)
