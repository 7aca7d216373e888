"""Evaluates a policy on a run, with a pass over its episodes if the policy needs one."""

from dfah_coordinator.evidence.filtered import filtered, keeps_no_call, unmatched_patterns
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.gates.early_checks import early_checks
from dfah_coordinator.gates.evaluation import SOME_CALLS, equal, report_checks, result_of
from dfah_coordinator.gates.rule_checks import RuleTally
from dfah_coordinator.gates.score_checks import ScoreBoundTally
from dfah_protocol.formats.journal import Stop
from dfah_protocol.records.gate import GateCheck, GatePolicy, GateResult
from dfah_protocol.states import ChannelState
from dfah_protocol.tool_patterns import tool_patterns


async def judge(policy: GatePolicy, reading: Reading) -> GateResult:
    """Only the policy's own filter counts, whatever the reading was filtered by."""
    whole = reading.unfiltered or reading
    if policy.only_tools:
        chosen = await filtered(whole, tool_patterns(policy.only_tools))
        checks = [*report_checks(policy, chosen.report, whole.tally), _filter_check(policy, chosen)]
    else:
        checks = report_checks(policy, whole.report, whole.tally)
    checks += await _episode_checks(policy, whole)
    if whole.stop is Stop.SETTLED:
        checks += await early_checks(policy, whole)
    return result_of(checks)


def _filter_check(policy: GatePolicy, chosen: Reading) -> GateCheck:
    """Empty paths all agree, so a filter that keeps no call must not pass."""
    with_calls = {
        case.task
        for case in chosen.report.case_reports
        if case.eligibility.trajectory is ChannelState.OBSERVED_NONEMPTY
    }
    warnings = [*unmatched_patterns(chosen, chosen.only_tools)] + [
        f"only_tools matches no call of the task {limits.task!r}, so its paths are all empty"
        for limits in policy.by_task
        if limits.task not in with_calls
    ]
    observed = "no call matches" if keeps_no_call(chosen) else SOME_CALLS
    return equal("only_tools", observed, SOME_CALLS).model_copy(update={"warnings": warnings})


async def _episode_checks(policy: GatePolicy, reading: Reading) -> list[GateCheck]:
    plan = reading.plan
    rules = [RuleTally(rule, plan) for rule in policy.rules]
    scores = [ScoreBoundTally(each, key, plan) for each in policy.scores for key in each.bounds]
    if rules or scores:
        await reading.observe([*rules, *scores])
    return [rule.check() for rule in rules] + [score.check() for score in scores]
