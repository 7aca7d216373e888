"""Measures a case again with only the calls of some tools, such as those that change something."""

from bisect import bisect_left
from dataclasses import replace as with_fields

from msgspec.structs import replace

from dfah_coordinator.measures.groups import Group, case_report
from dfah_protocol.formats.pack import IDENTITY_BYTES, Outcome
from dfah_protocol.states import ChannelState
from dfah_protocol.tool_patterns import is_chosen


def filtered_group(group: Group, patterns: tuple[str, ...]) -> Group:
    """Whether the case is eligible stays as it was: a filter never hides a failed replay."""
    replays = [each and _filtered(each, patterns) for each in group.replays]
    report = group.report and case_report(group.case_id, group.task, [*filter(None, replays)])
    return with_fields(group, replays=replays, report=report)


def _filtered(outcome: Outcome, patterns: tuple[str, ...]) -> Outcome:
    names, identities = outcome.tool_names, outcome.tool_identities
    kept = [position for position, name in enumerate(names) if is_chosen(name, patterns)]
    if len(kept) == len(names):
        return outcome
    if (extras := outcome.extras) is not None:
        arguments, ids = extras.arguments_json, extras.call_ids
        extras = replace(
            extras,
            arguments_json=arguments and tuple(arguments[n] for n in kept),
            call_ids=ids and tuple(ids[n] for n in kept),
            turn_ends=tuple(bisect_left(kept, end) for end in extras.turn_ends),
        )
    state = outcome.trajectory_state
    return replace(
        outcome,
        trajectory_state=ChannelState.OBSERVED_EMPTY if state.observed and not kept else state,
        tool_names=tuple(names[n] for n in kept),
        tool_identities=b"".join(
            [identities[n * IDENTITY_BYTES : (n + 1) * IDENTITY_BYTES] for n in kept]
        ),
        tool_latencies_us=tuple(outcome.tool_latencies_us[n] for n in kept),
        extras=extras,
    )
