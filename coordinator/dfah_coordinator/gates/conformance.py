"""Judges from a small run whether an agent is wired up well enough to be measured."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

from dfah_coordinator.evidence.warnings import how_calls_are_seen
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.turns import turn_of_each_call
from dfah_protocol.agent_kinds import Abilities
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.money import cost_micros, to_usd
from dfah_protocol.records.conformance import ConformanceCheck, ConformanceReport
from dfah_protocol.records.suite import Suite
from dfah_protocol.redaction import mask
from dfah_protocol.states import ConformanceStatus, EpisodeStatus

# The tools that each replay of a case must call.
Expectations = Mapping[str, Collection[str]]
PREFLIGHT_REPLAYS = 2
WARNING = "WARNING: "
_PASS, _FAIL, _SKIP = ConformanceStatus.PASS, ConformanceStatus.FAIL, ConformanceStatus.SKIP
_Finding = tuple[ConformanceStatus, str]


def judge(
    first: Sequence[Group],
    again: Sequence[Group],
    expected: Expectations,
    abilities: Abilities,
    *,
    declares_tools: bool,
) -> list[ConformanceCheck]:
    """`first` and `again` are the groups of one run, before and after it was resumed."""
    outcomes = [outcome for group in again for outcome in group.replays if outcome is not None]
    findings = {
        "resumability_idempotence": _resumption(first, again),
        "parse_provenance": _provenance(outcomes),
        "wire_manifest_echo": _echo(outcomes, abilities),
        "deterministic_tool_outputs": _tool_outputs(outcomes),
        "expected_tool_capture": _capture(again, expected, abilities)
        if expected
        else _no_expectations(outcomes, declares_tools, abilities),
        "replay_stability_smoke": _stability(again),
        "eligible_capture": _eligibility(again, outcomes),
    }
    return [
        ConformanceCheck(name=name, status=status, detail=detail)
        for name, (status, detail) in findings.items()
    ]


def _counted(values: Iterable[str]) -> str:
    return ", ".join(f"{value}={count}" for value, count in sorted(Counter(values).items()))


def _resumption(first: Sequence[Group], again: Sequence[Group]) -> _Finding:
    for before, after in zip(first, again, strict=True):
        for stored, resumed in zip(before.replays, after.replays, strict=True):
            if stored not in (None, resumed):
                return _FAIL, f"resuming the run played {before.case_id} again"
    return _PASS, "resuming the run played no stored episode again"


def _provenance(outcomes: list[Outcome]) -> _Finding:
    if not outcomes:
        return _FAIL, "no episode was stored"
    if not (outcomes := [outcome for outcome in outcomes if not outcome.is_free_text]):
        return _SKIP, "the answers are free text, which holds no decision"
    parsed = sum(outcome.decision is not None for outcome in outcomes)
    return _PASS, f"{parsed} of {len(outcomes)} episodes gave a decision, and none was guessed"


def _echo(outcomes: list[Outcome], abilities: Abilities) -> _Finding:
    if abilities.runs_tools_elsewhere:
        return _SKIP, "an agent in another process reports no request to compare"
    answers = [outcome for outcome in outcomes if outcome.tokens is not None]
    if not answers:
        return _FAIL, "no episode returned a result, so there is no request to compare"
    # Of the checks on a returned result, only that of its request raises ValueError.
    if differing := sum(outcome.error_kind == ValueError.__name__ for outcome in answers):
        return _FAIL, f"{differing} requests differ from the manifest; the log names the field"
    return _PASS, "every returned request matches the manifest"


def _tool_outputs(outcomes: list[Outcome]) -> _Finding:
    results: defaultdict[tuple[str, Hashable], set[str | None]] = defaultdict(set)
    for outcome in outcomes:
        for step, turn in zip(outcome.steps(), turn_of_each_call(outcome), strict=True):
            # A later turn may read what an earlier one changed.
            results[step.name, (step.arguments_hash, turn)].add(step.output_hash)
    if not results:
        return _SKIP, "no tool call was captured"
    if failed := sorted({name for (name, _), seen in results.items() if None in seen}):
        return _FAIL, f"calls of {', '.join(failed)} gave no result"
    if varying := sorted({name for (name, _), seen in results.items() if len(seen) > 1}):
        return _FAIL, f"{', '.join(varying)} gave different results for the same arguments"
    return _PASS, "the same arguments always gave the same result"


def _capture(groups: Sequence[Group], expected: Expectations, abilities: Abilities) -> _Finding:
    missing = sorted(
        f"{group.case_id}/replay-{replay}:{tool}"
        for group in groups
        for tool in expected.get(group.case_id, ())
        for replay, outcome in enumerate(group.replays)
        if outcome is None or tool not in outcome.tool_names
    )
    if missing:
        return _FAIL, f"not captured: {', '.join(missing)}; {how_calls_are_seen(abilities)}"
    return _PASS, f"each expected tool was captured in each replay of {len(expected)} case(s)"


def _no_expectations(
    outcomes: list[Outcome], declares_tools: bool, abilities: Abilities
) -> _Finding:
    if declares_tools and not any(outcome.tool_names for outcome in outcomes):
        return _SKIP, (
            f"{WARNING}the suite declares tools, but no tool call was captured, so TAR would "
            f"compare empty paths; {how_calls_are_seen(abilities)}"
        )
    return _SKIP, "no expected tools were given"


def _stability(groups: Sequence[Group]) -> _Finding:
    cases = [group.report for group in groups if group.report is not None]
    if not cases:
        return _SKIP, "no group was eligible"
    if varying := sorted(
        case.case_id for case in cases if case.has_decision_flip or case.tar.strong < 1
    ):
        return _PASS, (
            f"{WARNING}the replays of {', '.join(varying)} differ; rule out clocks, random ids "
            "and shared state before putting that down to the model"
        )
    return _PASS, "the replays agree on decisions and on tool calls"


def _eligibility(groups: Sequence[Group], outcomes: list[Outcome]) -> _Finding:
    planned = sum(len(group.replays) for group in groups)
    eligible = sum(len(group.replays) for group in groups if group.report is not None)
    if eligible == planned:
        return _PASS, f"all {planned} episodes are in eligible groups"
    failures = _counted(
        f"{outcome.status}({outcome.error_kind})"
        for outcome in outcomes
        if outcome.status is not EpisodeStatus.VALID
    )
    causes = failures or _counted(reason for group in groups for reason in group.reasons)
    return _FAIL, f"{eligible}/{planned} episodes are in eligible groups: {causes}"


def failed_check(name: str, error: Exception) -> ConformanceCheck:
    detail = mask(f"{type(error).__name__}: {error}")
    return ConformanceCheck(name=name, status=ConformanceStatus.FAIL, detail=detail)


def checked_expectations(
    given: Mapping[str, Iterable[str]],
    selected: tuple[str, ...],
    suite: Suite,
    abilities: Abilities,
) -> Expectations:
    if not given:
        raise ConfigurationError("expected_tools names no case; name one, or leave it out")
    declared = [tool.name for tool in suite.tools]
    expected = {
        case_id: {tools} if isinstance(tools, str) else set(tools)
        for case_id, tools in given.items()
    }
    for case_id, tools in expected.items():
        if case_id not in selected:
            raise ConfigurationError(
                f"tools are expected of {case_id!r}, which is not a selected case; "
                f"choose from {', '.join(selected)}, or raise --max-cases"
            )
        if not tools:
            raise ConfigurationError(f"name at least one tool that is expected of {case_id!r}")
        if abilities.is_observed and not declared:
            continue  # Such an agent has tools of its own, which its suite need not list.
        for unknown in sorted(tools.difference(declared)):
            raise ConfigurationError(
                f"{unknown!r} is expected of {case_id!r}, but the suite declares "
                f"{', '.join(declared) or 'no tools'}"
            )
    return expected


def planned_preflight(
    selected: tuple[str, ...], episode_cost_usd: float | None
) -> ConformanceReport:
    episodes, ceiling = len(selected) * PREFLIGHT_REPLAYS, None
    if episode_cost_usd is not None and 0 <= episode_cost_usd < float("inf"):
        ceiling = to_usd(episodes * cost_micros(episode_cost_usd))
    return ConformanceReport(
        checks=(),
        cases_selected=len(selected),
        episodes_planned=episodes,
        estimated_cost_ceiling_usd=ceiling,
        selected_case_ids=selected,
    )
