"""Turns spans into an agent run, or says why they are none.

It reads the OpenTelemetry GenAI conventions, OpenInference and OpenLLMetry, also mixed.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec import UNSET

from dfah_protocol.traces import ends
from dfah_protocol.traces.executions import read_executions
from dfah_protocol.traces.path import Step, mark_side_conversations, read_steps
from dfah_protocol.traces.runs import AgentRun, Channel, Gap, TracedCall
from dfah_protocol.traces.spans import Span
from dfah_protocol.traces.tree import Kind, Tree
from dfah_protocol.traces.turns import Turn, read_turns, request_hash, tools_offered
from dfah_protocol.traces.values import first_text


def read_trace(spans: Iterable[Span]) -> AgentRun | Gap:
    """Read one trace of production traffic. Its spans may come in any order, and repeated."""
    return _read(Tree(spans), is_traffic=True)


def read_episode(spans: Iterable[Span]) -> AgentRun | Gap:
    """Read spans that are known to be one run, however many traces and agents they cover."""
    return _read(Tree(spans), is_traffic=False)


def _read(tree: Tree, *, is_traffic: bool) -> AgentRun | Gap:
    if not tree.spans:
        return Gap.NO_SPANS
    if is_traffic and any(span.is_replay for span in tree.spans):
        return Gap.REPLAY
    try:
        reading = _Reading(tree)
        if not reading.work:
            is_agent = any(map(_is_finished_agent, tree.spans))
            return Gap.NO_MODEL_SPANS if is_agent else Gap.NOT_AN_AGENT
        return (reading.doubt() if is_traffic else None) or reading.run()
    except (RecursionError, UnicodeError):  # Values that no instrumentation writes.
        return Gap.NOT_AN_AGENT


class _Reading:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.work = [
            span
            for span in tree.spans
            if tree.kind(span) in (Kind.MODEL, Kind.TOOL) and not tree.is_nested(span)
        ]
        self.executions = read_executions(tree)
        self.all_turns = read_turns(tree)
        if not self.executions:
            mark_side_conversations(self.all_turns)
        self.turns = [turn for turn in self.all_turns if not turn.is_nested]
        self.first = self.turns[0] if self.turns else None
        self.last = self.turns[-1] if self.turns else None
        outermost = (agents[-1] for agents in map(tree.agents_over, self.work) if agents)
        self.roots = list({id(span): span for span in outermost}.values())

    def doubt(self) -> Gap | None:
        """Why the trace is not exactly one run."""
        if self.roots:
            names = Counter((root.name, _agent_name(root)) for root in self.roots)
            return Gap.SEVERAL_RUNS if max(names.values()) > 1 else None
        openings = {_opening(turn) for turn in self.turns} - {None}
        if len(openings) > len({opening[0] for opening in openings if opening}):
            return Gap.SEVERAL_RUNS
        # With no span around the loop, each model call is a trace. The last holds the whole run.
        if self.last and self.last.span.parent_id is None and self.last.requests:
            return Gap.PARTIAL_RUN
        return None

    def has_failed(self) -> bool:
        latest = self.work[-1]
        if latest.failed and self.tree.kind(latest) is Kind.MODEL:
            return True
        # The Agents SDK leaves its outermost span unmarked when a run crashes.
        around = self.tree.agents_over(latest) or self.tree.ancestors(latest)
        return any(span.failed for span in around)

    def run(self) -> AgentRun:
        first_root, last_root = (self.roots[0], self.roots[-1]) if self.roots else (None, None)
        failed = self.has_failed()
        steps = read_steps(self.turns, self.executions)
        typed = None if failed else ends.output_tool(last_root, self.last, steps)
        if typed is not None:
            steps = [step for step in steps if step.request.name != typed.request.name]
        offered = self._tools_offered(typed)
        calls = tuple(step.call(offered) for step in steps)
        said = ends.user_messages(first_root, self.first)
        output = None if failed else ends.final_output(last_root, self.last, typed)
        model_calls = tuple(turn.model_call() for turn in self.all_turns)

        unfinished = Gap.RUN_FAILED if failed else Gap.PARTIAL_RUN
        missing = self._path_gaps(
            calls, unfinished if any(s.is_unanswered for s in steps) else None
        )
        if not said or said[-1].has_media:
            missing["input"] = Gap.NOT_TEXT if said else self._absence(self.first)
        if output is None:
            stopped = failed or (self.last and self.last.requests and typed is None)
            missing["output"] = unfinished if stopped else self._absence(self.last)
        if any(step.is_recalled for step in steps):
            missing["tokens"] = Gap.PARTIAL_RUN
        elif not model_calls or any(call.tokens is None for call in model_calls):
            is_cut = any(turn.is_cut for turn in self.all_turns)
            missing["tokens"] = Gap.DROPPED_ATTRIBUTES if is_cut else Gap.NO_USAGE
        names = map(_agent_name, reversed(self.tree.agents_over(self.work[0])))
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
        )

    def _tools_offered(self, typed: Step | None) -> tuple[str, ...]:
        spans = [*self.roots, *(turn.span for turn in self.turns)]
        names = {name for span in spans for name in tools_offered(span)}
        names -= {typed.request.name} if typed else set()
        return tuple(sorted(name for name in names if not ends.is_output_tool(name)))

    def _path_gaps(self, calls: tuple[TracedCall, ...], stop: Gap | None) -> dict[Channel, Gap]:
        """`stop` is why some call that was asked for has no result, if one has none."""
        hidden = None
        if any(turn.is_cut for turn in self.turns):
            hidden = Gap.DROPPED_ATTRIBUTES
        elif not self.executions and not all(turn.made for turn in self.turns):
            hidden = self._absence(self.last)
        elif not self.executions and not self.turns:
            hidden = Gap.RUN_FAILED
        if hidden is not None:
            return {"path": hidden, "arguments": hidden, "results": hidden}
        is_cut = any(each.span.dropped_attributes for each in self.executions)
        absence = Gap.DROPPED_ATTRIBUTES if is_cut else self._absence(None)
        gaps: dict[Channel, Gap] = {}
        if any(call.arguments is None for call in calls):
            gaps["arguments"] = absence
        if any(call.result is UNSET and not call.failed for call in calls):
            gaps["results"] = gaps.get("arguments") or stop or absence
        return gaps

    def _absence(self, turn: Turn | None) -> Gap:
        if turn and turn.is_cut:
            return Gap.DROPPED_ATTRIBUTES
        if self.turns:
            # OpenLLMetry's Agents SDK spans show only what a Chat Completions model was given.
            is_one_sided = all(
                any(message.texts for message in each.given) and not each.made
                for each in self.turns
            )
            return Gap.NO_MODEL_SPANS if is_one_sided else Gap.NO_CONTENT
        has_content = any(each.arguments is not None for each in self.executions)
        return Gap.NO_MODEL_SPANS if has_content else Gap.NO_CONTENT


def _is_finished_agent(span: Span) -> bool:
    return span.attributes.get("gen_ai.operation.name") == "invoke_agent" and not span.failed


def _agent_name(span: Span) -> str | None:
    return first_text(span.attributes, "gen_ai.agent.name", "agent.name", "agent_name")


def _opening(turn: Turn) -> tuple[str | None, str] | None:
    """The instructions and the first words of the user, which tell conversations apart."""
    system = next((message.text for message in turn.given if message.role == "system"), None)
    user = next((message.text for message in turn.given if message.is_from_user), None)
    return None if user is None or turn.is_cut else (system, user)
