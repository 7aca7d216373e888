"""Plays the turns of a conversation, for every kind of agent, and joins them into one result."""

import dataclasses
from collections.abc import Awaitable

from msgspec.structs import asdict, replace

from dfah_protocol.canonical import bytes_hash
from dfah_protocol.errors import AgentContractError
from dfah_protocol.records.base import unchecked_copy
from dfah_protocol.records.episode import AgentResult, ToolCall, Trajectory, Usage
from dfah_protocol.records.suite import Case, is_conversation
from dfah_protocol.states import ChannelState, ToolExecutionState
from dfah_protocol.turn_costs import joined_spending
from dfah_worker.agents.conversation import Conversation, PlayedTurn
from dfah_worker.agents.interface import RunContext
from dfah_worker.agents.results import DetailedResult
from dfah_worker.answers.reasoning import without_reasoning
from dfah_worker.execution import classify
from dfah_worker.execution.jobs import RunSetup


def conversation_for(case: Case, idempotency_key: str) -> Conversation | None:
    if not is_conversation(case):
        return None
    return Conversation(idempotency_key[:32], len(case.turns) or 1, case.history)


def play(setup: RunSetup, case: Case, context: RunContext) -> Awaitable[AgentResult]:
    """The whole of an episode. The agent is called once for each turn."""
    if context._conversation is None:
        return setup.served.agent.arun(case, context)
    return _Player(setup, context, context._conversation).play(case)


class _Player:
    def __init__(self, setup: RunSetup, context: RunContext, conversation: Conversation) -> None:
        self._setup = setup
        self._agent = setup.served.agent
        self._context = context
        self._conversation = conversation
        self._results: list[DetailedResult] = []
        self._spending: list[tuple[float | None, Usage]] = []
        self._calls: tuple[ToolCall, ...] = ()

    async def play(self, case: Case) -> DetailedResult:
        conversation = self._conversation
        # A plan may have been prepared for an agent with the same manifest and other abilities.
        if refusal := self._setup.abilities.cannot_play(len(case.turns), bool(case.history)):
            raise AgentContractError(
                f"the agent {self._agent.display_name} {refusal}; {self._agent.conversation_remedy}"
            )
        async with self._agent.conversing(self._context):
            for conversation.turn, message in enumerate(case.turns or (case.input,), 1):
                # The agent sees no later turn, so it cannot answer what was not yet said.
                result = await self._ask(unchecked_copy(case, input=message, turns=()))
                self._results.append(result := self._checked(result))
                self._spending.append(classify.spent(result, self._setup.price))
                conversation.spent_usd += self._spending[-1][0] or 0.0
                answer = without_reasoning(result.reply or result.output_text)
                conversation.played.append(PlayedTurn(message, answer, len(self._calls)))
                if self._has_failed(result):
                    break
        return self._joined()

    async def _ask(self, case: Case) -> DetailedResult:
        turn, context = self._conversation.turn, self._context
        if context._call_limit is not None and context._call_limit.has_ended:
            # It swallowed its cancellation, and every further turn would be paid for.
            raise AgentContractError("the episode has ended")
        # With one key for all turns, a provider would answer each with its first reply.
        key = bytes_hash(f"{context.idempotency_key}/{turn}".encode())
        try:
            result = await self._agent.arun(case, dataclasses.replace(context, idempotency_key=key))
            if not isinstance(result, AgentResult):
                raise AgentContractError(
                    f"the agent returned {type(result).__name__}, not AgentResult"
                )
        except Exception as error:
            error.add_note(f"in turn {turn} of {self._conversation.turns}")
            raise
        if isinstance(result, DetailedResult):
            return result
        fields = asdict(result)
        return DetailedResult(**{name: fields[name] for name in AgentResult.__struct_fields__})

    def _checked(self, result: DetailedResult) -> DetailedResult:
        """Add a turn's calls to the path. The joined result no longer shows each turn's faults."""
        if result.problem is not None:
            return result
        try:
            self._calls += self._calls_of_turn(result)
        except (ValueError, AgentContractError) as error:
            explanation = f"in turn {self._conversation.turn}: {error}"
            return replace(result, problem=(type(error).__name__, explanation))
        return result

    def _calls_of_turn(self, result: DetailedResult) -> tuple[ToolCall, ...]:
        session, calls = self._context.tools, result.trajectory.tool_calls
        if not result.trajectory.state.observed:
            raise AgentContractError(f"the trajectory is {result.trajectory.state}")
        if self._setup.abilities.is_observed:
            return calls
        self._setup.manifest.validate_wire_request(result.wire_request)
        if session is None:
            return calls
        # A session serves the whole episode, so its trajectory holds the earlier turns too.
        if calls != session.calls:
            raise AgentContractError("return context.tools.trajectory(), after the last tool call")
        return calls[len(self._calls) :]

    def _has_failed(self, result: DetailedResult) -> bool:
        """Whether the episode can no longer be measured, so that more turns would be waste."""
        design = self._setup.design
        if result.problem or result.cut_short or len(self._calls) > design.max_tool_calls:
            return True
        return not design.tool_errors_as_steps and any(
            call.execution_state is not ToolExecutionState.EXECUTED for call in self._calls
        )

    def _joined(self) -> DetailedResult:
        first, last = self._results[0], self._results[-1]
        cost_usd, usage = joined_spending(self._spending)
        exchanges = [each.exchanges for each in self._results]
        ends = tuple(turn.calls_so_far for turn in self._conversation.played)
        state = ChannelState.OBSERVED_NONEMPTY if self._calls else ChannelState.OBSERVED_EMPTY
        return replace(
            last,
            # An earlier turn's answer is not the episode's, whatever it says.
            output_text=last.output_text if self._conversation.is_last else "",
            trajectory=Trajectory(state=state, tool_calls=self._calls, turn_ends=ends),
            wire_request=first.wire_request,
            request_parts=first.request_parts,
            usage=usage,
            cost_usd=cost_usd,
            exchanges=None if None in exchanges else [e for each in exchanges for e in each],
        )
