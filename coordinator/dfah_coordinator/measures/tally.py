"""Adds groups up into the measures of a run. The order in which they come does not matter."""

from array import array
from collections import Counter
from math import fsum
from operator import attrgetter
from typing import Any

from dfah_coordinator.measures.agreement import task_weighted
from dfah_coordinator.measures.eligibility import PAYLOAD_MISMATCH
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.tool_calls import ToolCallTally
from dfah_coordinator.measures.trace_gaps import TraceGaps
from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.formats.plan import Price
from dfah_protocol.price import why_unpriced
from dfah_protocol.records.report import CaseReport, EligibilityReasonCount
from dfah_protocol.request_parts import differing_parts


class Tally:
    def __init__(self, price: Price | None = None) -> None:
        self._price = price
        self.case_reports: list[CaseReport] = []
        self.ineligible_groups = 0
        self.reasons: Counter[str] = Counter()
        # Cases whose replays sent different requests, by the part that differed.
        self.differing_parts: Counter[str] = Counter()
        # Cases that were measured all the same, since the plan expects that.
        self.varied_inputs = 0
        self.episodes = 0
        # Episodes that failed, and attempts that were lost to infrastructure, by cause.
        self.failures: Counter[str] = Counter()
        self.lost_attempts: Counter[str] = Counter()
        self.refillable_groups = 0
        # Lost attempts that another attempt replaced.
        self.refilled_attempts = 0
        self.attempts = 0
        self.unknown_costs = 0
        # Those of them that answered, and those that did not and had no reservation to be charged.
        self.unpriced_episodes = 0
        self.unreserved_failures = 0
        self.unknown_cost_causes: Counter[str] = Counter()
        self.known_cost_usd = 0.0
        self.highest_cost_usd = 0.0
        self.tool_calls = ToolCallTally()
        self.trace_gaps = TraceGaps()
        # Tools that were called inside another tool, and so are in no path.
        self.nested_tools: set[str] = set()
        # Episodes on which a scorer failed, by scorer.
        self.scorer_failures: Counter[str] = Counter()
        self.score_doubts: Counter[str] = Counter()
        self.failed_teardowns = 0
        self._costs = array("d")
        self._latency_us = 0

    def add(self, group: Group) -> None:
        outcomes = [outcome for outcome in group.replays if outcome is not None]
        self.episodes += len(outcomes)
        self.attempts += len(outcomes) + len(group.superseded)
        self.refilled_attempts += len(group.superseded)
        self.tool_calls.add(group.task, outcomes)
        if group.report is not None:
            self.case_reports.append(group.report)
            self.varied_inputs += group.has_varied_input
        else:
            self.ineligible_groups += 1
            self.reasons.update(group.reasons)
            if PAYLOAD_MISMATCH in group.reasons:
                self.differing_parts.update(differing_parts(outcomes))
            failed = [outcome for outcome in outcomes if outcome.error_kind is not None]
            self.refillable_groups += bool(failed) and all(outcome.lost for outcome in failed)
        for outcome in outcomes:
            # Also in an eligible group, where a replay may have failed after leaving its recording.
            if outcome.error_kind is not None:
                self.failures[outcome.error_kind] += 1
            if outcome.extras is not None:
                self._add_extras(outcome.extras)
        for outcome in outcomes + group.superseded:
            self._latency_us += outcome.latency_us
            if outcome.cost_usd:
                self._costs.append(outcome.cost_usd)
                self.highest_cost_usd = max(self.highest_cost_usd, outcome.cost_usd)
            if outcome.extras is not None and outcome.extras.teardown_failed:
                self.failed_teardowns += 1
            if outcome.cost_known:
                self.known_cost_usd += outcome.cost_usd
            else:
                self._add_unknown_cost(outcome)
            if outcome.error_kind is not None and outcome.lost:
                self.lost_attempts[outcome.error_kind] += 1

    def _add_unknown_cost(self, outcome: Outcome) -> None:
        self.unknown_costs += 1
        self.unknown_cost_causes[why_unpriced(self._price, outcome)] += 1
        if outcome.tokens is not None:
            self.unpriced_episodes += 1
        elif not outcome.cost_usd:
            self.unreserved_failures += 1

    def _add_extras(self, extras: Extras) -> None:
        if extras.scores and None in extras.scores.values():
            self.scorer_failures.update(n for n, score in extras.scores.items() if score is None)
        self.nested_tools.update(extras.nested_tools)
        if extras.score_doubts:
            self.score_doubts.update(extras.score_doubts)
        if extras.provider_usage_json:
            self.trace_gaps.add(extras.provider_usage_json)

    def report_fields(self) -> dict[str, Any]:
        """The fields of a report that follow from its episodes alone."""
        # Two stable sorts, since a pair as each case's key would set a large run's peak of memory.
        self.case_reports.sort(key=attrgetter("case_id"))
        self.case_reports.sort(key=attrgetter("task"))
        cases = self.case_reports
        means = task_weighted(cases) if cases else None
        return {
            "episodes_completed": self.episodes,
            "episodes_eligible": sum(case.replay_count for case in cases),
            "episode_artifact_count": self.episodes,
            "case_reports": tuple(cases),
            "dar": means and means.dar,
            "tar": means and means.tar,
            "gap": means and means.gap,
            "total_cost_usd": fsum(self._costs),
            "total_latency_ms": self._latency_us / 1000,
            "flagged_groups": sum(case.unanimous_with_path_change for case in cases),
            "observed_groups": len(cases),
            "ineligible_groups": self.ineligible_groups,
            "ineligibility_reasons": tuple(
                EligibilityReasonCount(reason=reason, groups=groups)
                for reason, groups in sorted(self.reasons.items())
            ),
        }
