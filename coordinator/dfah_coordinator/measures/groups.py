"""Measures one case from its replays."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import filterfalse

from dfah_coordinator.measures.agreement import modal_share
from dfah_coordinator.measures.eligibility import PAYLOAD_MISMATCH, episode_reasons, wrong_count
from dfah_coordinator.measures.turns import first_divergent_turn, sequence_of
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.records.report import CaseReport, Eligibility, TARReport
from dfah_protocol.request_parts import differing_parts
from dfah_protocol.states import ChannelState
from dfah_protocol.unrecorded import decisions_of, left_recording

_ELIGIBLE = {
    (is_free_text, has_calls): Eligibility(
        eligible=True,
        decision=ChannelState.UNAVAILABLE if is_free_text else ChannelState.OBSERVED_NONEMPTY,
        trajectory=ChannelState.OBSERVED_NONEMPTY if has_calls else ChannelState.OBSERVED_EMPTY,
    )
    for is_free_text in (False, True)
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
    # Its requests differed, as its plan expects.
    has_varied_input: bool = False


@lru_cache(maxsize=4096)
def _shared_measures(
    dar: float | None, seq: float, bag: float, names: float, strong: float
) -> tuple[float | None, TARReport, float | None]:
    """DAR, TAR and the gap. A million cases have only a few distinct values between them."""
    tar = TARReport(seq=seq, bag=bag, set=names, strong=strong)
    return dar, tar, None if dar is None else dar - seq


def _requests_differ(outcomes: list[Outcome]) -> bool:
    return len({outcome.payload_hash for outcome in outcomes} - {None}) > 1


def _reasons(outcomes: list[Outcome], required: int, varying_requests: bool) -> list[str]:
    reasons = set()
    if len(outcomes) != required:
        reasons.add(wrong_count(required, len(outcomes)))
    # Another model is another agent, whatever else is expected to vary.
    if _requests_differ(outcomes) and (
        not varying_requests or "model" in differing_parts(outcomes)
    ):
        reasons.add(PAYLOAD_MISMATCH)
    for outcome in filterfalse(left_recording, outcomes):
        is_answered = outcome.decision is not None or outcome.is_free_text
        reasons.update(episode_reasons(outcome.status, is_answered, outcome.trajectory_state))
    return sorted(reasons)


def case_report(case_id: str, task: str, outcomes: list[Outcome]) -> CaseReport:
    paths = [outcome.tool_names for outcome in outcomes]
    sequences = list(map(sequence_of, outcomes))
    is_free_text = outcomes[0].is_free_text
    dar = None if is_free_text else modal_share(decisions_of(outcomes))
    seq = bag = names = modal_share(sequences)
    if seq < 1:
        bag = modal_share([tuple(sorted(path)) for path in paths])
        names = modal_share([frozenset(path) for path in paths])
    strong = modal_share([(s, o.tool_identities) for s, o in zip(sequences, outcomes, strict=True)])
    dar, tar, gap = _shared_measures(dar, seq, bag, names, strong)
    return CaseReport(
        case_id=case_id,
        task=task,
        replay_count=len(outcomes),
        decision_denominator=0 if is_free_text else len(outcomes),
        trajectory_denominator=len(outcomes),
        dar=dar,
        tar=tar,
        gap=gap,
        eligibility=_ELIGIBLE[is_free_text, any(paths)],
        unanimous_with_sequence_change=dar == 1 and seq < 1,
        unanimous_with_path_change=dar == 1 and strong < 1,
        first_divergent_turn=first_divergent_turn(outcomes) if strong < 1 else None,
    )


def measure_group(
    case_id: str,
    task: str,
    replays: list[Outcome | None],
    superseded: list[Outcome],
    varying_requests: bool = False,
) -> Group:
    outcomes = [outcome for outcome in replays if outcome is not None]
    reasons = _reasons(outcomes, len(replays), varying_requests)
    report = None if reasons else case_report(case_id, task, outcomes)
    has_varied_input = varying_requests and _requests_differ(outcomes)
    return Group(case_id, task, replays, superseded, reasons, report, has_varied_input)
