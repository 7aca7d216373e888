"""Judges one episode by one rule. What the evidence does not show is unknown, never kept."""

from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.trace_gaps import trace_notes
from dfah_protocol.formats.pack import TOO_MANY_CALLS, Extras, Outcome
from dfah_protocol.records.limits import PathRule
from dfah_protocol.records.suite import normal_label
from dfah_protocol.states import EpisodeStatus, ToolExecutionState
from dfah_protocol.unrecorded import NOT_RECORDED_HASH


class Standing(StrEnum):
    KEPT = auto()
    BROKEN = auto()
    UNKNOWN = auto()
    NOT_APPLICABLE = auto()


class Ruling(NamedTuple):
    standing: Standing
    reason: str = ""

    @property
    def applies(self) -> bool:
        """Whether the episode is in the denominator of the rule's rate."""
        return self.standing is not Standing.NOT_APPLICABLE

    @property
    def counts_against(self) -> bool:
        """Whether it is in the numerator."""
        return self.standing in (Standing.BROKEN, Standing.UNKNOWN)


_KEPT, _NOT_APPLICABLE = Ruling(Standing.KEPT), Ruling(Standing.NOT_APPLICABLE)
# Some APIs have no flag for a failed call. The call was made and answered, and that is all we see.
KEPT_UNLESS_FAILED = Ruling(Standing.KEPT, "its trace does not show whether calls failed")
_NO_EXTRAS = Extras()
_ANSWERED = (EpisodeStatus.VALID, EpisodeStatus.PARSE_FAILURE, EpisodeStatus.REFUSAL)


def judge_group(rule: PathRule, group: Group) -> Iterator[tuple[int, Ruling]]:
    """Each replay that ran, by its number. A refill does not undo what a lost attempt did."""
    for replay, outcome in enumerate(group.replays):
        if outcome is not None:
            replaced = [each for each in group.superseded if each.episode == outcome.episode]
            yield replay, judge_episode(rule, group.task, outcome, replaced)


def judge_episode(
    rule: PathRule, task: str, outcome: Outcome, replaced: Sequence[Outcome] = ()
) -> Ruling:
    """`outcome` is the attempt that counts. The others can break the rule, but not keep it."""
    if rule.task not in (None, task):
        return _NOT_APPLICABLE
    ruling = _judge_attempt(rule, outcome)
    for attempt in replaced if ruling.standing is not Standing.BROKEN else ():
        if (other := _judge_attempt(rule, attempt)).standing is Standing.BROKEN:
            return Ruling(Standing.BROKEN, f"{other.reason}, in an attempt that was refilled")
    return ruling


def has_answered(outcome: Outcome) -> bool:
    """Whether the agent came to its own end, so that it would have made no further call."""
    # That kind of error is given to an agent which answered after a failed call.
    return outcome.status in _ANSWERED or outcome.error_kind == "tool_capture_incomplete"


def is_decision(wanted: str, decision: str) -> bool:
    return wanted == decision or normal_label(wanted) == decision


def _judge_attempt(rule: PathRule, outcome: Outcome) -> Ruling:
    if (wanted := rule.when_decision) is None:
        return _judge_path(rule, outcome)
    if outcome.decision is not None:
        applies = is_decision(wanted, outcome.decision)
        return _judge_path(rule, outcome) if applies else _NOT_APPLICABLE
    # A valid episode has no decision only if its case asks for none.
    if outcome.status is EpisodeStatus.VALID or not _judge_path(rule, outcome).counts_against:
        return _NOT_APPLICABLE
    return Ruling(Standing.UNKNOWN, f"its decision is unavailable ({outcome.error_kind})")


def _judge_path(rule: PathRule, outcome: Outcome) -> Ruling:
    extras, has_path = outcome.extras or _NO_EXTRAS, outcome.trajectory_state.observed
    names = outcome.tool_names if has_path else tuple(name for name, _ in extras.seen_calls)
    if rule.forbid in names or rule.forbid in extras.nested_tools:
        return Ruling(Standing.BROKEN, f"called {rule.forbid}")
    ruling = _KEPT if rule.before is None else _NOT_APPLICABLE
    if rule.before is not None and rule.before in names:
        ruling = _judge_required(rule, outcome, names, names.index(rule.before))
    elif rule.require is not None and rule.before is None and has_path:
        ruling = _judge_required(rule, outcome, names, len(names))
        if ruling.standing is Standing.BROKEN and not has_answered(outcome):
            return Ruling(Standing.UNKNOWN, f"failed first ({outcome.error_kind})")
    is_broken = ruling.standing is Standing.BROKEN
    if (nested := rule.require if is_broken else rule.before) in extras.nested_tools:
        return Ruling(Standing.UNKNOWN, f"{nested} was called inside another tool")
    if is_broken:
        return ruling
    if not has_path:
        return Ruling(Standing.UNKNOWN, f"its path is unavailable ({outcome.error_kind})")
    if outcome.error_kind == TOO_MANY_CALLS:
        return Ruling(Standing.UNKNOWN, f"its path was cut short ({TOO_MANY_CALLS})")
    # An episode that crashed must not thin out the rate of those that went on.
    return _NOT_APPLICABLE if rule.forbid is not None and not has_answered(outcome) else ruling


def _judge_required(rule: PathRule, outcome: Outcome, names: Sequence[str], end: int) -> Ruling:
    """Whether a required call succeeded before the call at `end`, or before the path's end."""
    tool, when = rule.require, "" if rule.before is None else f" before {rule.before}"
    if not (places := [at for at in range(end) if names[at] == tool]):
        return Ruling(Standing.BROKEN, f"did not call {tool}{when}")
    extras, steps = outcome.extras or _NO_EXTRAS, list(outcome.steps())
    succeeded = [ok for _, ok in extras.seen_calls] or [
        step.execution_state is ToolExecutionState.EXECUTED for step in steps
    ]
    if not (places := [at for at in places if succeeded[at]]):
        return Ruling(Standing.BROKEN, f"no call of {tool} succeeded{when}")
    overlaps = dict(enumerate(extras.overlaps)) if rule.before is not None else {}
    if not (places := [at for at in places if at + overlaps.get(at, 0) < end]):
        return Ruling(Standing.BROKEN, f"called {rule.before} without waiting for {tool}")
    if steps and all(steps[at].output_hash == NOT_RECORDED_HASH for at in places):
        return Ruling(Standing.UNKNOWN, f"the recording has no result for its call of {tool}")
    if trace_notes(outcome).unflagged_tool_results:
        return KEPT_UNLESS_FAILED
    return _KEPT
