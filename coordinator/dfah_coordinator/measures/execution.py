"""Tells the tool calls that ran from those that were only asked for."""

from collections import Counter
from dataclasses import dataclass

from dfah_protocol.records.episode import Trajectory
from dfah_protocol.states import ChannelState, ToolExecutionState


@dataclass(frozen=True)
class ExecutionSummary:
    """Counts of a trajectory's calls. They are None, not zero, if the path was not observed."""

    source_state: ChannelState
    captured_invocations: int | None = None
    completed_invocations: int | None = None
    rejected_invocations: int | None = None
    unresolved_proposals: int | None = None
    errored_invocations: int | None = None
    completed_tool_names: tuple[str, ...] | None = None

    @property
    def all_proposals_terminal(self) -> bool | None:
        return None if self.unresolved_proposals is None else self.unresolved_proposals == 0


def execution_summary(trajectory: Trajectory) -> ExecutionSummary:
    if not isinstance(trajectory, Trajectory):
        raise TypeError(f"expected a Trajectory, got {type(trajectory).__name__}")
    if not trajectory.state.observed:
        return ExecutionSummary(trajectory.state)
    calls = trajectory.tool_calls
    states = Counter(call.execution_state for call in calls)
    return ExecutionSummary(
        source_state=trajectory.state,
        captured_invocations=len(calls),
        completed_invocations=states[ToolExecutionState.EXECUTED],
        rejected_invocations=states[ToolExecutionState.REJECTED],
        unresolved_proposals=states[ToolExecutionState.REQUESTED],
        errored_invocations=states[ToolExecutionState.ERROR],
        completed_tool_names=tuple(
            call.name for call in calls if call.execution_state is ToolExecutionState.EXECUTED
        ),
    )
