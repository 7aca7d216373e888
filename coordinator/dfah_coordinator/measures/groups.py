"""Measures one case from its replays."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse

from dfah_coordinator.measures.agreement import modal_share
from dfah_coordinator.measures.eligibility import PAYLOAD_MISMATCH, episode_reasons, wrong_count
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.records.report import CaseReport, Eligibility, TARReport
from dfah_protocol.states import ChannelState
from dfah_protocol.unrecorded import decisions_of, left_recording

_ELIGIBLE = {
    has_calls: Eligibility(
        eligible=True,
        decision=ChannelState.OBSERVED_NONEMPTY,
        trajectory=ChannelState.OBSERVED_NONEMPTY if has_calls else ChannelState.OBSERVED_EMPTY,
    )
    for has_calls in (False, True)
}


@dataclass(slots=True)
class Group:
    """A case and its replays. `report` is None exactly when there are `reasons`."""

    case_id: str
    task: str
    # The attempt that counts for each replay, or None if it never ran.
    replays: list[Outcome | None]
    # Attempts that were paid for, but replaced by another.
    superseded: list[Outcome]
    reasons: list[str]
    report: CaseReport | None


@lru_cache(maxsize=4096)
def _shared_tar(seq: float, bag: float, names: float, strong: float) -> TARReport:
    # A million cases have only a few distinct values between them.
    return TARReport(seq=seq, bag=bag, set=names, strong=strong)


def _reasons(outcomes: list[Outcome], required: int) -> list[str]:
    reasons = set()
    if len(outcomes) != required:
        reasons.add(wrong_count(required, len(outcomes)))
    if len({outcome.payload_hash for outcome in outcomes} - {None}) > 1:
        reasons.add(PAYLOAD_MISMATCH)
    for outcome in filterfalse(left_recording, outcomes):
        has_decision = outcome.decision is not None
        reasons.update(episode_reasons(outcome.status, has_decision, outcome.trajectory_state))
    return sorted(reasons)


def case_report(case_id: str, task: str, outcomes: list[Outcome]) -> CaseReport:
    paths = [outcome.tool_names for outcome in outcomes]
    dar = modal_share(decisions_of(outcomes))
    seq = bag = names = modal_share(paths)
    if seq < 1:
        bag = modal_share([tuple(sorted(path)) for path in paths])
        names = modal_share([frozenset(path) for path in paths])
    strong = modal_share([(outcome.tool_names, outcome.tool_identities) for outcome in outcomes])
    return CaseReport(
        case_id=case_id,
        task=task,
        replay_count=len(outcomes),
        decision_denominator=len(outcomes),
        trajectory_denominator=len(outcomes),
        dar=dar,
        tar=_shared_tar(seq, bag, names, strong),
        gap=dar - seq,
        eligibility=_ELIGIBLE[any(paths)],
        unanimous_with_sequence_change=dar == 1 and seq < 1,
        unanimous_with_path_change=dar == 1 and strong < 1,
    )


def measure_group(
    case_id: str, task: str, replays: list[Outcome | None], superseded: list[Outcome]
) -> Group:
    outcomes = [outcome for outcome in replays if outcome is not None]
    reasons = _reasons(outcomes, len(replays))
    report = None if reasons else case_report(case_id, task, outcomes)
    return Group(case_id, task, replays, superseded, reasons, report)
