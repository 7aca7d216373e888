"""Plays a case with a recording for an agent whose tools run elsewhere, and so really run."""

from collections.abc import Awaitable, Callable, Iterable
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from dfah_protocol.errors import AgentContractError
from dfah_protocol.formats.recording import Recording
from dfah_protocol.recording import UNLISTED_TOOL, read_only_refusal
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.states import ToolExecutionState
from dfah_worker.agents.interface import BaseAgent
from dfah_worker.agents.results import DetailedResult

# The tools that each agent has been seen to run in such replays.
_seen: WeakKeyDictionary[BaseAgent, set[str]] = WeakKeyDictionary()


async def run_if_read_only(
    run_agent: Callable[[], Awaitable[AgentResult]],
    recording: Recording,
    declared_tools: Iterable[str],
    agent: BaseAgent,
) -> AgentResult:
    """A tool that nobody knew of cannot be stopped, but no further replay starts after it."""
    seen = _seen.setdefault(agent, set())
    if refusal := read_only_refusal(recording, [*declared_tools, *seen]):
        raise AgentContractError(refusal)
    result = await run_agent()
    calls = result.trajectory.tool_calls
    # A call that failed may have had an effect too, but its name may be the model's invention.
    seen.update(call.name for call in calls if call.execution_state is ToolExecutionState.EXECUTED)
    tried = [call.name for call in calls if call.execution_state is not ToolExecutionState.REJECTED]
    if isinstance(result, DetailedResult) and (refusal := read_only_refusal(recording, tried)):
        return replace(result, problem=(UNLISTED_TOOL, f"an unlisted tool was called: {refusal}"))
    return result
