"""Compares two runs of one suite, case by case. A is the baseline: differences are B minus A."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from msgspec.structs import asdict

from dfah_coordinator.measures.compared_run import FEWEST_CASES, ComparedRun, Modes
from dfah_coordinator.measures.figures import (
    Figure,
    MarginCheck,
    Measured,
    check_margin,
    overall,
    shared_level,
)
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import Verdict
from dfah_coordinator.measures.paired_figures import (
    ELIGIBLE,
    agreement_over_cases,
    agreement_over_replays,
    score_figure,
    score_figure_name,
)
from dfah_coordinator.measures.pairing import SuiteChanges, pair_cases
from dfah_protocol.canonical import differing_fields, to_plain
from dfah_protocol.errors import EligibilityError, ManifestMismatchError
from dfah_protocol.plan import Plan
from dfah_protocol.records.report import CaseReport

# With the scores, these give the verdict. The gap also narrows when decisions get less stable. So
# it is left out, and has a verdict of its own only when TARseq has the same.
DECIDING = ("dar", "tar_seq", "tar_strong", ELIGIBLE)
_SHARED_DESIGN = (
    "replays",
    "ignore_arguments",
    "tool_errors_as_steps",
    "varying_requests",
    "max_tool_calls",
)


@dataclass(frozen=True, slots=True)
class ChangedCase:
    # Its id in B.
    case_id: str
    task: str
    decision_changed: bool
    path_changed: bool
    # Both runs were unanimous, so chance is an unlikely cause.
    unanimous: bool
    a: Modes
    b: Modes


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    # The figures that gave the verdict, and the level at which they were judged.
    decided_by: list[str]
    verdict_level: float
    judged_over: Literal["cases", "replays"]
    margin: MarginCheck | None
    suite_changes: SuiteChanges
    cases_paired: int
    # Neither counts a case that is listed as added, removed or edited.
    eligible_only_in_a: int
    eligible_only_in_b: int
    differences: dict[str, Measured]
    # Why, by the name of the score.
    scores_not_compared: dict[str, str]
    decisions_changed: int
    paths_changed: int
    changed_cases: list[ChangedCase]
    manifest_differences: dict[str, dict[str, Any]]
    design_differences: dict[str, dict[str, Any]]


def require_comparable(a: Plan, b: Plan) -> None:
    if a.manifest.suite_id != b.manifest.suite_id:
        raise ManifestMismatchError(
            f"the runs are of different suites: suite_id is {a.manifest.suite_id} in A and "
            f"{b.manifest.suite_id} in B; run both agents on one suite"
        )
    for name in _SHARED_DESIGN:
        ours, theirs = to_plain(getattr(a.design, name)), to_plain(getattr(b.design, name))
        if ours != theirs:
            raise ManifestMismatchError(
                f"{name} is {ours} in A and {theirs} in B, and the measures depend on it; "
                "run both with the same value"
            )


def _changed(ours: Collection[object], theirs: Collection[object]) -> bool:
    """A tie has changed only if none of its modes is a mode of the other run."""
    return ours != theirs and set(ours).isdisjoint(theirs)


def _changed_cases(
    paired: list[tuple[tuple[CaseReport, Modes], tuple[CaseReport, Modes]]],
) -> list[ChangedCase]:
    changed = []
    for (before, ours), (case, theirs) in paired:
        decision = _changed(ours.decisions, theirs.decisions)
        path = _changed(ours.paths, theirs.paths)
        if decision or path:
            unanimous = (
                before.dar == case.dar == 1 if decision else before.tar.seq == case.tar.seq == 1
            )
            changed.append(
                ChangedCase(case.case_id, case.task, decision, path, unanimous, ours, theirs)
            )
    return sorted(
        changed, key=lambda c: (not c.decision_changed, not c.unanimous, c.task, c.case_id)
    )


def _differing(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: {"a": a[name], "b": b[name]} for name in differing_fields(a, b)}


def _scores(
    plans: tuple[Plan, Plan],
    sides: tuple[ComparedRun, ComparedRun],
    same: Mapping[str, str],
    lone: tuple[Group, Group] | None,
) -> Iterator[tuple[str, Figure | str]]:
    """Each score's figure, or why it has none."""
    in_a, in_b = ({each.name: each for each in plan.design.scorers} for plan in plans)
    for name in in_a | in_b:
        ours, theirs = in_a.get(name), in_b.get(name)
        if ours is None or theirs is None:
            yield name, f"only {'A' if ours else 'B'} has it"
        elif ours.version != theirs.version:
            yield name, f"its version is {ours.version} in A and {theirs.version} in B"
        elif ours.higher_is_better != theirs.higher_is_better:
            yield name, "higher is better in one run, and worse in the other"
        else:
            figure = score_figure(*sides, same, (ours, theirs), lone)
            yield name, figure or "no case has it in both runs"


def _nothing_paired(
    a: ComparedRun, b: ComparedRun, same: Mapping[str, str], changes: SuiteChanges
) -> EligibilityError:
    if not same:
        return EligibilityError(
            f"no case is the same in both runs ({len(changes.edited):,} edited, "
            f"{len(changes.added):,} added, {len(changes.removed):,} removed); "
            "run the baseline again on B's cases"
        )
    return EligibilityError(
        f"no case is eligible in both runs (A has {len(a.eligible)}, B has {len(b.eligible)}); "
        "`dfah analyze` gives each run's coverage"
    )


def compare(
    plan_a: Plan, a: ComparedRun, plan_b: Plan, b: ComparedRun, margin: float | None = None
) -> Comparison:
    require_comparable(plan_a, plan_b)
    same, changes = pair_cases(plan_a, plan_b)
    paired = [
        (a.eligible[ours], b.eligible[theirs])
        for ours, theirs in same.items()
        if ours in a.eligible and theirs in b.eligible
    ]
    # One case that is left of a large suite must not speak for it.
    lone = None
    if len(same) == 1 and max(plan_a.groups, plan_b.groups) < FEWEST_CASES:
        [(ours, theirs)] = same.items()
        if ours in a.first_groups and theirs in b.first_groups:
            lone = a.first_groups[ours], b.first_groups[theirs]
    replays = plan_a.design.replays
    measures = [
        *(agreement_over_replays(*lone) if lone else agreement_over_cases(a, b, same, replays))
    ]
    scores = dict(_scores((plan_a, plan_b), (a, b), same, lone))
    scored = [each for each in scores.values() if isinstance(each, Figure)]
    unscored = {name: why for name, why in scores.items() if isinstance(why, str)}
    deciding = [each for each in measures if each.name in DECIDING] + scored
    verdict, decided_by = overall(deciding)
    # An agent that now fails on every case has regressed, and that is no ground for a refusal.
    if not paired and verdict is not Verdict.WORSE:
        raise _nothing_paired(a, b, same, changes)
    measured = {each.name: each.measured for each in measures + scored}
    if "gap" in measured and measured["gap"].verdict is not measured["tar_seq"].verdict:
        measured["gap"] = replace(measured["gap"], verdict=Verdict.INCONCLUSIVE)
    lacking = [score_figure_name(name) for name in unscored if name in a.scores]
    lacking += [] if paired else ["tar_seq"]
    changed = _changed_cases(paired)
    return Comparison(
        verdict,
        decided_by,
        shared_level(deciding),
        judged_over="replays" if lone else "cases",
        margin=None if margin is None else check_margin(deciding, margin, lacking),
        suite_changes=changes,
        cases_paired=len(paired),
        eligible_only_in_a=len(a.eligible.keys() - {*changes.removed, *changes.edited})
        - len(paired),
        eligible_only_in_b=len(b.eligible.keys() - {*changes.added, *changes.edited}) - len(paired),
        differences=measured,
        scores_not_compared=unscored,
        decisions_changed=sum(case.decision_changed for case in changed),
        paths_changed=sum(case.path_changed for case in changed),
        changed_cases=changed,
        manifest_differences=_differing(asdict(plan_a.manifest), asdict(plan_b.manifest)),
        design_differences=_differing(asdict(plan_a.design), asdict(plan_b.design)),
    )
