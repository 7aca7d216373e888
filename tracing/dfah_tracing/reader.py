"""Turns spans into an agent run, or says why they are none."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import UNSET

from dfah_tracing import conversations, cross_checks, ends
from dfah_tracing.blocks import Runner
from dfah_tracing.history import History, read_history
from dfah_tracing.model_spans import (
    ModelSpan,
    read_model_spans,
    request_hash,
    request_parts,
    tools_offered,
)
from dfah_tracing.path import PathEntry, ToolPath, hidden_path, mark_side_conversations, read_path
from dfah_tracing.runs import AgentRun, Channel, ModelCall, TracedCall, Unavailable
from dfah_tracing.spans import Span, SpanKind
from dfah_tracing.tool_spans import read_tool_spans, tool_name
from dfah_tracing.tree import Tree, agent_name, is_agent_run
from dfah_tracing.usage import reported_tokens


class Turn(NamedTuple):
    """What an agent did about one message of the user."""

    run: AgentRun | Unavailable
    # What was said before it. None if the spans do not show all of that.
    history: History | None = None
    # Of its outermost span.
    span_id: str | None = None


def read_turns(spans: Iterable[Span]) -> list[Turn]:
    """Read one trace of production traffic, which holds one turn or a whole session.

    Its spans may come in any order, and repeated.
    """
    tree = Tree(spans)
    if any(span.is_replay for span in tree.spans):
        return [Turn(Unavailable.REPLAY)]
    try:
        whole = _Trace(tree)
        parts = whole.session() if whole.work else [whole]
        return [part.as_turn(is_continued=at > 0) for at, part in enumerate(parts)] or [
            Turn(Unavailable.SEVERAL_RUNS)
        ]
    except (RecursionError, UnicodeError):  # Values that no instrumentation writes.
        return [Turn(Unavailable.NOT_AN_AGENT)]


def read_trace(spans: Iterable[Span]) -> AgentRun | Unavailable:
    """The last turn of a trace of production traffic."""
    return read_turns(spans)[-1].run


def read_episode(spans: Iterable[Span]) -> AgentRun | Unavailable:
    """Read spans that are known to be one run, however many traces and agents they cover."""
    try:
        reading = _Trace(Tree(spans))
        return reading.run() if reading.work else reading.why_idle()
    except (RecursionError, UnicodeError):
        return Unavailable.NOT_AN_AGENT


class _Trace:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.work = [
            span
            for span in tree.spans
            if tree.kind(span) in (SpanKind.MODEL, SpanKind.TOOL) and not tree.is_nested(span)
        ]
        self.executions = read_tool_spans(tree)
        self.all_turns = read_model_spans(tree)
        if not self.executions:
            mark_side_conversations(self.all_turns)
        self.turns = [turn for turn in self.all_turns if not turn.is_nested]
        self.first = self.turns[0] if self.turns else None
        self.last = self.turns[-1] if self.turns else None
        outermost = (agents[-1] for agents in map(tree.agents_over, self.work) if agents)
        self.roots = list({id(span): span for span in outermost}.values())
        self.own_spans = [*self.roots, *self.work]

    def why_idle(self) -> Unavailable:
        if not self.tree.spans:
            return Unavailable.NO_SPANS
        is_agent = any(map(_is_finished_agent, self.tree.spans))
        return Unavailable.NO_MODEL_SPANS if is_agent else Unavailable.NOT_AN_AGENT

    def runs_agent_again(self) -> bool:
        names = Counter((root.name, agent_name(root)) for root in self.roots)
        return max(names.values(), default=0) > 1 + len(
            conversations.resuming(self.tree, self.roots)
        )

    def session(self) -> list["_Trace"]:
        """Each turn on its own. Empty if the trace holds runs that are not one conversation."""
        if self.runs_agent_again():
            starts = conversations.starts_by_root(self.tree, self.roots, self.turns)
        elif conversations.is_one_run(self.roots):
            starts = []
        else:
            starts = conversations.starts_by_message(self.tree, self.turns)
        if not starts:
            return [] if starts is None else [self]
        return [_Trace(Tree(part)) for part in conversations.split(self.tree, starts, self.work)]

    def as_turn(self, *, is_continued: bool) -> Turn:
        if doubt := (self.doubt() if self.work else self.why_idle()):
            return Turn(doubt)
        run, root = self.run(), self.roots[0] if self.roots else None
        history = None
        if run.input is not None:
            history = read_history(root, self.turns, run.input, is_continued=is_continued)
        top = min(self.tree.spans, key=lambda s: (s.parent_id is not None, s.start_ns, s.span_id))
        return Turn(run, history, top.span_id)

    def doubt(self) -> Unavailable | None:
        """Why the trace is not exactly one run."""
        if self.runs_agent_again():
            return Unavailable.SEVERAL_RUNS
        if not conversations.is_one_run(self.roots) and conversations.are_several(self.turns):
            return Unavailable.SEVERAL_RUNS
        # With no span around the loop, each model call is a trace. The last holds the whole run.
        if self.last and self.last.span.parent_id is None:
            if self.last.open_requests:
                return Unavailable.PARTIAL_RUN
            if self.last.made and not self.last.given:
                return Unavailable.NO_CONTENT
        return None

    def has_failed(self) -> bool:
        latest = self.work[-1]
        if latest.failed and self.tree.kind(latest) is SpanKind.MODEL:
            return True
        # The Agents SDK leaves its outermost span unmarked when a run crashes.
        around = self.tree.agents_over(latest) or self.tree.ancestors(latest)
        return any(span.failed for span in around)

    def run(self) -> AgentRun:
        first_root, last_root = (self.roots[0], self.roots[-1]) if self.roots else (None, None)
        failed = self.has_failed()
        path = read_path(self.turns, self.executions)
        steps = path.steps
        typed = None if failed else ends.output_tool(last_root, self.last, steps, self.own_spans)
        if typed is not None:
            steps = [step for step in steps if step.request.name != typed.request.name]
        offered = self._tools_offered(typed)
        calls = tuple(filter(None, (step.call(offered) for step in steps)))
        said = ends.user_messages(first_root, self.first)
        output = None if failed else ends.final_output(last_root, self.last, typed)
        model_calls = tuple(turn.call for turn in self.all_turns)

        unfinished = Unavailable.RUN_FAILED if failed else Unavailable.PARTIAL_RUN
        missing = self._path_gaps(
            path, calls, unfinished if any(s.is_unanswered for s in steps) else None
        )
        if "path" not in missing and self._has_lost_span(steps, offered, output, failed=failed):
            missing = hidden_path(Unavailable.LOST_SPAN)
        if not said or ends.is_not_text(said[-1]):
            missing["input"] = Unavailable.NOT_TEXT if said else self._absence(self.first)
        if output is None:
            stopped = failed or (self.last and self.last.open_requests and typed is None)
            missing["output"] = unfinished if stopped else self._absence(self.last)
        if gap := self._usage_gap(path, model_calls):
            missing["tokens"] = gap
        names = map(agent_name, reversed(self.tree.agents_over(self.work[0])))
        return AgentRun(
            trace_id=self.work[-1].trace_id,
            started_ns=min(span.start_ns for span in self.roots or self.work),
            ended_ns=max(span.end_ns for span in self.roots or self.work),
            agent_name=next(filter(None, names), first_root.name if first_root else None),
            input=None if "input" in missing else said[-1].text,
            calls=None if "path" in missing else calls,
            output=output,
            failed=failed,
            model_calls=model_calls,
            missing=missing,
            earlier_turns=max(0, len(said) - 1),
            tools_offered=offered,
            request_hash=request_hash(self.turns),
            request_parts=request_parts(self.turns),
            unknown=cross_checks.unknown_blocks(self.turns),
            nested_tools=self._nested_tools(),
        )

    def _has_lost_span(
        self, steps: list[PathEntry], offered: tuple[str, ...], output: str | None, *, failed: bool
    ) -> bool:
        """Only a loss that can change the path counts. Most are made up for by other spans."""
        tree, turns = self.tree, self.turns
        return (
            cross_checks.may_hold_nested_calls(tree, turns, steps, offered)
            or cross_checks.lacks_tool_span(tree, turns)
            # A model call that failed leaves the same gap as one that was lost.
            or (not failed and cross_checks.may_have_lost_hosted_calls(tree, turns, steps, output))
        )

    def _nested_tools(self) -> tuple[str, ...]:
        tree = self.tree
        names = {each.name for turn in self.all_turns if turn.is_nested for each in turn.requests}
        for span in filter(tree.is_nested, tree.of_kind(SpanKind.TOOL)):
            # Two instrumentations may each give one call a span, the one inside the other.
            around = {tool_name(each.attributes) for each in tree.ancestors(span)}
            if (name := tool_name(span.attributes)) and name not in around:
                names.add(name)
        return tuple(sorted(names))

    def _usage_gap(self, path: ToolPath, calls: tuple[ModelCall, ...]) -> Unavailable | None:
        if any(step.is_recalled for step in path.steps):
            return Unavailable.PARTIAL_RUN
        if any(r.runner is Runner.CLIENT for turn in self.all_turns for r in turn.requests):
            return Unavailable.UNSEEN_USAGE
        if calls and all(call.tokens for call in calls):
            return None
        if calls and all(reported_tokens(turn.span.attributes) for turn in self.all_turns):
            return Unavailable.USAGE_MISMATCH
        is_cut = any(turn.is_cut for turn in self.all_turns)
        return Unavailable.DROPPED_ATTRIBUTES if is_cut else Unavailable.NO_USAGE

    def _tools_offered(self, typed: PathEntry | None) -> tuple[str, ...]:
        spans = [*self.roots, *(turn.span for turn in self.turns)]
        names = {name for span in spans for name in tools_offered(span)}
        names -= {typed.request.name} if typed else set()
        return tuple(
            sorted(each for each in names if not ends.is_output_tool(each, self.own_spans))
        )

    def _path_gaps(
        self, path: ToolPath, calls: tuple[TracedCall, ...], stop: Unavailable | None
    ) -> dict[Channel, Unavailable]:
        """`stop` is why some call that was asked for has no result, if one has none."""
        hidden = None
        if any(turn.is_cut for turn in self.turns):
            hidden = Unavailable.DROPPED_ATTRIBUTES
        elif not self.executions and not all(turn.made for turn in self.turns):
            hidden = self._absence(self.last)
        elif not self.executions and not self.turns:
            hidden = Unavailable.RUN_FAILED
        elif cross_checks.unknown_blocks(self.turns):
            hidden = Unavailable.UNKNOWN_CONTENT
        elif cross_checks.hints_at_unseen_calls(self.turns, path):
            hidden = Unavailable.UNSEEN_CALLS
        elif cross_checks.may_hide_hosted_calls(self.turns):
            hidden = Unavailable.UNSEEN_HOSTED_CALLS
        if hidden is not None:
            return hidden_path(hidden)
        is_cut = any(each.span.dropped_attributes for each in self.executions)
        absence = Unavailable.DROPPED_ATTRIBUTES if is_cut else self._absence(None)
        gaps: dict[Channel, Unavailable] = {}
        if unseen := [call for call in calls if call.arguments is None]:
            is_hosted = all(call.is_hosted for call in unseen) and self.last and self.last.text
            gaps["arguments"] = Unavailable.UNSEEN_HOSTED_CALLS if is_hosted else absence
        if any(call.result is UNSET and not (call.failed or call.is_hosted) for call in calls):
            gaps["results"] = gaps.get("arguments") or stop or absence
        return gaps

    def _absence(self, turn: ModelSpan | None) -> Unavailable:
        if turn and turn.is_cut:
            return Unavailable.DROPPED_ATTRIBUTES
        if self.turns:
            # OpenLLMetry's Agents SDK spans show only what a Chat Completions model was given.
            is_one_sided = all(
                any(message.texts for message in each.given) and not each.made
                for each in self.turns
            )
            return Unavailable.NO_MODEL_SPANS if is_one_sided else Unavailable.NO_CONTENT
        has_content = any(each.arguments is not None for each in self.executions)
        return Unavailable.NO_MODEL_SPANS if has_content else Unavailable.NO_CONTENT


def _is_finished_agent(span: Span) -> bool:
    return is_agent_run(span) and not span.failed
