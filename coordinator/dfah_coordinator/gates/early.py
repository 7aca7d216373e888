"""The verdict that the whole suite would get, as far as the first cases of its order settle it.

A pass needs every limit to be settled, so each may take the whole risk. One limit is enough for a
failure, so there they share it.
"""

from collections import Counter
from collections.abc import Mapping
from math import fsum

from dfah_coordinator.gates.leads import Limit, limits_of
from dfah_coordinator.gates.rules import Standing, judge_episode
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.sequential import ROUNDING, MeanTest
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.plan import Plan
from dfah_protocol.records.gate import GatePolicy
from dfah_protocol.records.limits import task_prefix

RISK = 0.05


class _LimitTest:
    """Both tests of one limit. Each also needs the figure of the cases so far on its own side."""

    def __init__(self, limit: Limit, sizes: Mapping[str, int], failure_risk: float) -> None:
        self.limit = limit
        sizes = {task: size for task, size in sizes.items() if limit.task in (None, task)}
        self._is_weighted = limit.weighs_tasks and len(sizes) > 1
        self._weights = {t: 1 / size if self._is_weighted else 1.0 for t, size in sizes.items()}
        cases = Counter[float]()
        for task, size in sizes.items():
            cases[self._weights[task]] += size
        self._above = MeanTest(cases, limit.worst, limit.best, RISK)
        self._below = MeanTest(cases, -limit.best, -limit.worst, failure_risk)
        # The sum of the leads so far and their number, by task if tasks weigh the same.
        self._sums: dict[str, tuple[float, int]] = {}

    def add(self, task: str, lead: float | None) -> None:
        if (weight := self._weights.get(task)) is None:
            return
        if lead is not None:
            key = task if self._is_weighted else ""
            total, cases = self._sums.get(key, (0.0, 0))
            self._sums[key] = (total + lead, cases + 1)
            low = high = lead
        elif self._is_weighted:
            # The others of its task weigh more for it, by how much is not yet known.
            low, high = self.limit.worst, self.limit.best
        else:
            # The mean of the other cases keeps its sign.
            low = high = min(max(0.0, self.limit.worst), self.limit.best)
        self._above.add(weight, low)
        self._below.add(weight, -high)

    @property
    def has_passed(self) -> bool:
        is_settled = self._above.is_settled and not self.limit.needs_whole_suite
        return is_settled and self._lead_so_far() > ROUNDING

    @property
    def has_failed(self) -> bool:
        return self._below.is_settled and self._lead_so_far() < -ROUNDING

    def _lead_so_far(self) -> float:
        return fsum(total / cases for total, cases in self._sums.values())


class EarlyVerdict:
    """An observer, for groups in the plan's order with none left out."""

    def __init__(self, policy: GatePolicy, plan: Plan) -> None:
        self._policy, self._plan = policy, plan
        self._sizes = sizes = Counter(plan.tasks)
        limits = limits_of(policy, plan)
        tested = [each for each in limits if each.lead and each.task in (None, *sizes)]
        self._tests = [_LimitTest(each, sizes, RISK / len(tested)) for each in tested]
        # Those that no number of cases short of all can pass.
        self.whole_suite_limits = [
            each.name for each in limits if each.needs_whole_suite or each not in tested
        ]
        if not limits:
            self.whole_suite_limits = ["report_complete"]
        self._least = {each.task: each.min_observed_groups for each in policy.by_task}
        self._eligible = Counter[str]()
        self._strict_rules = [rule for rule in policy.rules if not rule.max_rate]
        # Checks that are failed whatever the other cases show.
        self._failed = dict.fromkeys(self._unmet_counts(sizes))
        if policy.required_replays not in (None, plan.design.replays):
            self._failed["replays"] = None
        self.cases = 0

    def __call__(self, group: Group) -> None:
        self.cases += 1
        if group.report is not None:
            self._eligible[group.task] += 1
        elif self._policy.require_complete:
            self._failed["report_complete"] = None
        for test in self._tests:
            if test.limit.lead is not None and test.limit.task in (None, group.task):
                test.add(group.task, test.limit.lead(group))

    def add_episode(self, task: str, outcome: Outcome) -> None:
        """In any order. A broken rule is no estimate, so it need not wait for earlier cases."""
        for rule in self._strict_rules:
            if judge_episode(rule, task, outcome).standing is Standing.BROKEN:
                self._failed[rule.name] = None

    @property
    def failed_checks(self) -> list[str]:
        settled = [test.limit.name for test in self._tests if test.has_failed]
        return list(dict.fromkeys([*self._failed, *settled]))

    @property
    def open_checks(self) -> list[str]:
        """Those that are not yet settled as passed."""
        tested = [test.limit.name for test in self._tests if not test.has_passed]
        counts = self._unmet_counts(self._eligible)
        return list(dict.fromkeys([*self.whole_suite_limits, *tested, *counts]))

    @property
    def passed(self) -> bool | None:
        """None while it is not settled."""
        if self.failed_checks:
            return False
        return None if self.open_checks else True

    def _unmet_counts(self, groups: Counter[str]) -> list[str]:
        unmet = [task_prefix(task) for task, least in self._least.items() if groups[task] < least]
        if groups.total() < (self._policy.min_observed_groups or 0):
            unmet.append("")
        return [f"{prefix}observed_groups" for prefix in unmet]

    def play_flawlessly(self) -> None:
        """Add cases in which nothing is wrong, until the verdict is settled or one case is left."""
        for task in self._plan.tasks[self.cases : -1]:
            self.cases += 1
            self._eligible[task] += 1
            for test in self._tests:
                test.add(task, test.limit.flawless)
            if self.passed is not None:
                return
