"""Pins the agent to the suite of each window."""

from dfah._runtime.loading import manifest_for, suite_for
from dfah._runtime.planning import plan_for
from dfah._runtime.spec import RunSpec
from dfah_coordinator.runs.freeze import check_controls
from dfah_coordinator.shadow.cases import CaseRules
from dfah_coordinator.shadow.scheduler import Submission
from dfah_protocol.recording import Recording, with_recording
from dfah_protocol.records.suite import Case, Suite
from dfah_worker.jobs import ServedAgent


class Freezer:
    def __init__(self, served: ServedAgent, spec: RunSpec) -> None:
        self._served = served
        self._spec = spec
        # The policy file is read here, once.
        self.controls = spec.controls()

    def __call__(self, cases: Suite) -> Submission:
        suite = suite_for(self._served.agent, cases)
        plan = plan_for(self._spec, manifest_for(self._served, suite), suite)
        check_controls(plan, self.controls)
        return Submission(plan, self.controls, suite)

    def rehearse(self, name: str, rules: CaseRules) -> None:
        """Raise now what the first window would raise in an hour."""
        recording = Recording(format=1, calls=(), read_only=rules.read_only)
        case = with_recording(Case(case_id="rehearsal", input=""), recording)
        self(Suite(suite_id=name, suite_version="1.0.0", decisions=rules.decisions, cases=(case,)))
