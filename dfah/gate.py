"""Gates: policies that a report must keep."""

import os
from pathlib import Path
from typing import Self

from dfah._loops import run_blocking
from dfah.report._warnings import log_policy_warnings, log_warnings
from dfah_coordinator.gates.evaluation import evaluate
from dfah_coordinator.gates.judging import judge
from dfah_protocol.records import gate as records
from dfah_protocol.records.gate import GateResult, TaskGatePolicy
from dfah_protocol.records.limits import PathRule, ScoreLimit
from dfah_protocol.records.report import ReportRecord, has_stopped_early

__all__ = [
    "Gate",
    "GatePolicy",
    "GateRecord",
    "GateResult",
    "PathRule",
    "ScoreLimit",
    "TaskGatePolicy",
]


class GatePolicy(records.GatePolicy, frozen=True, kw_only=True):
    """Limits that a report must keep. One that is None is not checked."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a YAML or JSON policy file."""
        from dfah._files import read_as

        return read_as(Path(path), cls)


class GateRecord(records.GateRecord, frozen=True, kw_only=True):
    """Which policy was applied to which report, and with what result."""

    policy: GatePolicy

    @classmethod
    def from_json(cls, path: str | os.PathLike[str]) -> Self:
        return cls.model_validate_json(Path(path).read_bytes())


class Gate:
    """Evaluates a policy on reports. Passing says that an agent repeats itself, nothing more."""

    def __init__(self, policy: records.GatePolicy) -> None:
        self.policy = policy

    def evaluate(self, report: ReportRecord) -> GateResult:
        """The report's warnings go to the log, since no verdict should be read without them."""
        log_warnings(report)
        reading = report.__dict__.get("_reading")
        if reading is None or not (self.policy.needs_episodes or has_stopped_early(report)):
            return evaluate(self.policy, report, reading and reading.tally)
        result = run_blocking(judge(self.policy, reading))
        log_policy_warnings(report, result)
        return result
