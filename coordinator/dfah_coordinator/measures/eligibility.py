"""Which episodes and groups may be measured. One unusable replay makes its group unusable."""

from collections.abc import Iterable, Sequence

from dfah_protocol.records.episode import Episode
from dfah_protocol.records.report import Eligibility
from dfah_protocol.states import OBSERVED_STATES, ChannelState, EpisodeStatus

PAYLOAD_MISMATCH = "wire_payload_mismatch"
_WORST_FIRST = (
    ChannelState.MALFORMED,
    ChannelState.UNAVAILABLE,
    ChannelState.OBSERVED_NONEMPTY,
    ChannelState.OBSERVED_EMPTY,
)


def wrong_count(required: int, observed: int) -> str:
    return f"expected_{required}_replays_observed_{observed}"


def episode_reasons(status: EpisodeStatus, has_decision: bool, path: ChannelState) -> list[str]:
    reasons = []
    if status is not EpisodeStatus.VALID:
        reasons.append(f"terminal_status_{status}")
    if status is not EpisodeStatus.VALID or not has_decision:
        reasons.append("decision_missing_or_invalid")
    if path not in OBSERVED_STATES:
        reasons.append("trajectory_missing_or_malformed")
    return reasons


def evaluate_episode(episode: Episode, *, require_evidence: bool = False) -> Eligibility:
    path = episode.trajectory.state
    reasons = episode_reasons(episode.status, episode.decision is not None, path)
    if require_evidence:
        # No episode carries an evidence channel, so requiring one excludes every episode.
        reasons.append("evidence_missing_or_malformed")
    decided = episode.status is EpisodeStatus.VALID and episode.decision is not None
    return Eligibility(
        eligible=not reasons,
        decision=ChannelState.OBSERVED_NONEMPTY if decided else ChannelState.UNAVAILABLE,
        trajectory=path,
        reasons=tuple(reasons),
    )


def _worst(states: Iterable[ChannelState]) -> ChannelState:
    return min(states, key=_WORST_FIRST.index, default=ChannelState.UNAVAILABLE)


def evaluate_group(
    episodes: Sequence[Episode], *, required_replays: int, require_evidence: bool = False
) -> Eligibility:
    reasons = []
    if len(episodes) != required_replays:
        reasons.append(wrong_count(required_replays, len(episodes)))
    if len({episode.manifest_hash for episode in episodes}) > 1:
        reasons.append("manifest_mismatch")
    requests = [episode.wire_request for episode in episodes if episode.wire_request]
    if len({request.payload_hash for request in requests}) > 1:
        reasons.append(PAYLOAD_MISMATCH)
    if len({request.endpoint for request in requests}) > 1:
        reasons.append("wire_endpoint_mismatch")
    each = [evaluate_episode(episode, require_evidence=require_evidence) for episode in episodes]
    for position, eligibility in enumerate(each):
        reasons += [f"replay_{position}:{reason}" for reason in eligibility.reasons]
    return Eligibility(
        eligible=not reasons,
        decision=_worst(eligibility.decision for eligibility in each),
        trajectory=_worst(eligibility.trajectory for eligibility in each),
        reasons=tuple(reasons),
    )
