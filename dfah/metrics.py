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

__all__ = [
    "AgreementResult",
    "ConfigReport",
    "PathMode",
    "dar",
    "delta_dt",
    "evaluate_episode",
    "evaluate_group",
    "first_anchored_agreement",
    "modal_agreement",
    "tar",
    "task_weighted",
]
