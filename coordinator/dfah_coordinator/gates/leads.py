"""Restates each limit of a policy as a mean over the cases, which can be tested before all are in.

A case's lead is how far it lies on the passing side of a limit. The limit holds if the mean lead
is not negative.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import isfinite
from operator import attrgetter

from msgspec.structs import fields

from dfah_coordinator.gates.evaluation import check_name
from dfah_coordinator.gates.rules import judge_group
from dfah_coordinator.gates.score_checks import limited_score
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import SHARE, Scale, scale_of_measure
from dfah_coordinator.measures.scores import scale_of
from dfah_coordinator.measures.tool_filter import filtered_group
from dfah_protocol.plan import Plan
from dfah_protocol.records.gate import GatePolicy, TaskGatePolicy
from dfah_protocol.records.limits import PathRule, ScoreLimit, task_prefix
from dfah_protocol.records.report import CaseReport
from dfah_protocol.tool_patterns import tool_patterns

# These are no means. The early verdict checks them itself, or they hold no limit.
_NOT_MEANS = {
    "schema_version",
    "task",
    "by_task",
    "rules",
    "scores",
    "only_tools",
    "required_replays",
    "min_observed_groups",
    "require_complete",
    "require_artifact_verification",
}
_AGREEMENT = {"dar": "dar", "tar_seq": "tar.seq", "tar_strong": "tar.strong", "gap": "gap"}
_Value = Callable[[Group], float | None]


@dataclass(frozen=True)
class Limit:
    # That of its check.
    name: str
    task: str | None = None
    # It gives None for a case that is not in the mean. Without it, the limit is no bounded mean.
    lead: _Value | None = None
    worst: float = 0.0
    best: float = 0.0
    # The lead of a case in which nothing varies and nothing is wrong.
    flawless: float = 0.0
    # Whether each task weighs the same, as in DAR, or else each case, as in a rate.
    weighs_tasks: bool = False
    # An end of an interval misses its limit if the mean does, but the reverse does not hold.
    is_on_interval: bool = False

    @property
    def needs_whole_suite(self) -> bool:
        """To pass. If no case can lead, any one that is left could still fail it."""
        return self.lead is None or self.is_on_interval or self.best <= 0


def limits_of(policy: GatePolicy, plan: Plan) -> list[Limit]:
    patterns = tool_patterns(policy.only_tools) if policy.only_tools else ()
    return [
        *_report_limits(policy, None, plan, patterns),
        *(
            each
            for part in policy.by_task
            for each in _report_limits(part, part.task, plan, patterns)
        ),
        *(_rule_limit(rule, plan.design.replays) for rule in policy.rules),
        *(_score_limit(each, bound, plan) for each in policy.scores for bound in each.bounds),
    ]


def _mean_limit(
    name: str,
    task: str | None,
    key: str,
    limit: float,
    value: _Value,
    scale: Scale,
    *,
    weighs_tasks: bool = False,
    flawless: float | None = None,
) -> Limit:
    """`key` is the limit's in the policy, such as `min_dar_low`."""
    sign = 1 if key.startswith("min") else -1
    worst, best = sorted(sign * (end - limit) for end in (scale.lowest, scale.highest))
    if not isfinite(best - worst):
        return Limit(name)

    def lead(group: Group) -> float | None:
        return None if (found := value(group)) is None else sign * (found - limit)

    usual = best if flawless is None else sign * (flawless - limit)
    return Limit(name, task, lead, worst, best, usual, weighs_tasks, key.endswith(("low", "high")))


def _of_case(read: Callable[[CaseReport], float | None], patterns: tuple[str, ...]) -> _Value:
    def value(group: Group) -> float | None:
        case = (filtered_group(group, patterns) if patterns else group).report
        return None if case is None else read(case)

    return value


def _flipped(case: CaseReport) -> float | None:
    return None if case.dar is None else case.dar < 1


def _flagged(case: CaseReport) -> float | None:
    return None if case.dar is None else case.unanimous_with_path_change


def _report_limits(
    limits: GatePolicy | TaskGatePolicy, task: str | None, plan: Plan, patterns: tuple[str, ...]
) -> Iterator[Limit]:
    rates: dict[str, _Value] = {
        "max_decision_flip_rate": _of_case(_flipped, patterns),
        "max_unanimous_path_change_rate": _of_case(_flagged, patterns),
        "max_flags_per_100_cases": _of_case(_flagged, patterns),
        "min_eligible_fraction": lambda group: group.report is not None,
    }
    for key in (each.name for each in fields(limits) if each.name not in _NOT_MEANS):
        if (limit := getattr(limits, key)) is None:
            continue
        name = task_prefix(task) + check_name(key)
        measure = key.partition("_")[2].removesuffix("_low").removesuffix("_high")
        if measure in _AGREEMENT:
            value = _of_case(attrgetter(_AGREEMENT[measure]), patterns)
            scale = scale_of_measure(measure, plan.design.replays)
            flawless = 0.0 if measure == "gap" else None
            yield _mean_limit(
                name, task, key, limit, value, scale, weighs_tasks=True, flawless=flawless
            )
        elif key in rates:
            share = limit / 100 if key == "max_flags_per_100_cases" else limit
            yield _mean_limit(name, task, key, share, rates[key], SHARE)
        else:
            yield Limit(name)


def _rule_limit(rule: PathRule, replays: int) -> Limit:
    def lead(group: Group) -> float | None:
        # A rate is a ratio of two sums, and is kept exactly if this sum is not negative.
        rulings = [ruling for _, ruling in judge_group(rule, group) if ruling.applies]
        against = sum(ruling.counts_against for ruling in rulings)
        return (rule.max_rate * len(rulings) - against) / replays if rulings else None

    return Limit(rule.name, rule.task, lead, rule.max_rate - 1, rule.max_rate, rule.max_rate)


def _score_limit(limit: ScoreLimit, bound: str, plan: Plan) -> Limit:
    scorer = next((each for each in plan.design.scorers if each.name == limit.score), None)
    if scorer is None:
        return Limit(limit.name(bound))
    return _mean_limit(
        limit.name(bound),
        limit.task,
        bound,
        limit.bounds[bound],
        lambda group: limited_score(group, scorer, bound),
        scale_of(scorer),
        weighs_tasks=True,
    )
