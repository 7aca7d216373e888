"""The measures, as functions."""

from dfah_coordinator.measures.agreement import (
    AgreementResult,
    ConfigReport,
    PathMode,
    dar,
    delta_dt,
    first_anchored_agreement,
    modal_agreement,
    tar,
    task_weighted,
)
from dfah_coordinator.measures.eligibility import evaluate_episode, evaluate_group
from dfah_coordinator.measures.execution import ExecutionSummary, execution_summary
from dfah_coordinator.measures.sensitivity import (
    BoundPoint,
    BoundResult,
    IntervalResult,
    LOOResult,
    PermutationResult,
    SubsampleResult,
    adversarial_fallback_bound,
    case_resampling_interval,
    decision_concentration,
    leave_one_case_out,
    sign_flip_permutation,
    subsample_replays,
)

__all__ = [
    "AgreementResult",
    "BoundPoint",
    "BoundResult",
    "ConfigReport",
    "ExecutionSummary",
    "IntervalResult",
    "LOOResult",
    "PathMode",
    "PermutationResult",
    "SubsampleResult",
    "adversarial_fallback_bound",
    "case_resampling_interval",
    "dar",
    "decision_concentration",
    "delta_dt",
    "evaluate_episode",
    "evaluate_group",
    "execution_summary",
    "first_anchored_agreement",
    "leave_one_case_out",
    "modal_agreement",
    "sign_flip_permutation",
    "subsample_replays",
    "tar",
    "task_weighted",
]
