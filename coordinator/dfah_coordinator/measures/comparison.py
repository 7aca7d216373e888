"""Compares two runs of one suite, case by case. A is the baseline: differences are B minus A."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import asdict

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import (
    LEVEL,
    MEASURES,
    SHARE,
    Difference,
    Verdict,
    distinct_tests,
    paired_difference,
    scale_of_measure,
    small_tasks_merged,
    weighted_mean,
)
from dfah_coordinator.measures.turns import names_by_turn
from dfah_protocol.canonical import differing_fields, to_plain
from dfah_protocol.errors import EligibilityError, ManifestMismatchError, SuiteVersionMismatchError
from dfah_protocol.plan import Plan
from dfah_protocol.records.report import CaseReport

ELIGIBLE = "eligible"
# The gap also narrows when decisions get less stable. So it is left out of the overall verdict,
# and has one of its own only when TARseq has the same.
DECIDING = ("dar", "tar_seq", "tar_strong", ELIGIBLE)
_SHARED_DESIGN = (
    "replays",
    "ignore_arguments",
    "tool_errors_as_steps",
    "varying_requests",
    "max_tool_calls",
)
_Value = TypeVar("_Value", str, tuple[str, ...])
# How many cases of each task had each value in A and in B.
_Pairs = Counter[tuple[str, float, float]]


@dataclass(frozen=True, slots=True)
class Modes:
    """What a case did most often. A tie gives several. If every replay strayed, no decision."""

    decisions: tuple[str, ...]
    paths: tuple[tuple[str, ...], ...]


def _modes(values: list[_Value]) -> tuple[_Value, ...]:
    if not values or values.count(values[0]) == len(values):
        return tuple(values[:1])
    counts = Counter(values)
    top = max(counts.values())
    return tuple(sorted(value for value, count in counts.items() if count == top))


class ComparedRun:
    """An observer that keeps what a comparison needs of one run."""

    def __init__(self) -> None:
        self.eligible: dict[str, tuple[CaseReport, Modes]] = {}
        # The cases that are ineligible although all of their replays ran.
        self.failed: set[str] = set()
        self._shared: dict[Modes, Modes] = {}

    def __call__(self, group: Group) -> None:
        if group.report is not None:
            modes = Modes(
                _modes([each.decision for each in group.replays if each and each.decision]),
                _modes([names_by_turn(each) for each in group.replays if each]),
            )
            self.eligible[group.case_id] = group.report, self._shared.setdefault(modes, modes)
        elif all(group.replays):
            self.failed.add(group.case_id)


@dataclass(frozen=True)
class Measured(Difference):
    """A difference, with each run's mean over the paired cases."""

    a: float
    b: float


@dataclass(frozen=True, slots=True)
class ChangedCase:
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
    # The measures that gave the verdict, and the level at which they were judged.
    decided_by: list[str]
    verdict_level: float
    cases_paired: int
    eligible_only_in_a: int
    eligible_only_in_b: int
    differences: dict[str, Measured]
    decisions_changed: int
    paths_changed: int
    changed_cases: list[ChangedCase]
    manifest_differences: dict[str, dict[str, Any]]
    design_differences: dict[str, dict[str, Any]]


def require_comparable(a: Plan, b: Plan) -> None:
    for name in ("suite_id", "suite_version", "fixture_hash"):
        ours, theirs = getattr(a.manifest, name), getattr(b.manifest, name)
        if ours != theirs:
            error = SuiteVersionMismatchError if name == "suite_version" else ManifestMismatchError
            raise error(
                f"the runs are of different suites: {name} is {ours} in A and {theirs} in B; "
                "run both agents on one suite"
            )
    for name in _SHARED_DESIGN:
        ours, theirs = to_plain(getattr(a.design, name)), to_plain(getattr(b.design, name))
        if ours != theirs:
            raise ManifestMismatchError(
                f"{name} is {ours} in A and {theirs} in B, and the measures depend on it; "
                "run both with the same value"
            )


def _pairs(a: ComparedRun, b: ComparedRun, paired: list[str]) -> dict[str, _Pairs]:
    cases = [(a.eligible[case_id][0], b.eligible[case_id][0]) for case_id in paired]
    pairs = {}
    for name, field in MEASURES.items():
        value = attrgetter(field)
        each = ((ours.task, value(ours), value(theirs)) for ours, theirs in cases)
        # Free text has no DAR and no gap.
        if found := Counter(pair for pair in each if None not in pair):
            pairs[name] = found
    # Otherwise a run that fails on its hard cases would look no worse. It is a plain share of the
    # cases that both runs tried, so it has no tasks.
    tried = (a.eligible.keys() | a.failed) & (b.eligible.keys() | b.failed)
    pairs[ELIGIBLE] = Counter(("", case in a.eligible, case in b.eligible) for case in tried)
    return pairs


def _sample(pairs: _Pairs, of_a: int, of_b: int) -> Counter[tuple[str, float]]:
    sample: Counter[tuple[str, float]] = Counter()
    for (task, a, b), count in pairs.items():
        # Rounded, so that 1 - 2/3 and 2/3 - 1/3 are one value.
        sample[task, round(of_a * a + of_b * b, 14)] += count
    return small_tasks_merged(sample)


def _difference(name: str, pairs: _Pairs, replays: int, level: float) -> Difference:
    scale = SHARE if name == ELIGIBLE else scale_of_measure(name, replays)
    sample = _sample(pairs, -1, 1)
    return paired_difference(sample, scale, higher_is_better=name != "gap", level=level)


def _measured(name: str, pairs: _Pairs, replays: int) -> Measured:
    a, b = weighted_mean(_sample(pairs, 1, 0)), weighted_mean(_sample(pairs, 0, 1))
    return Measured(**vars(_difference(name, pairs, replays, LEVEL)), a=a, b=b)


def _overall(
    pairs: dict[str, _Pairs], measured: dict[str, Measured], replays: int
) -> tuple[Verdict, list[str], float]:
    """The measures share one 5% risk of a false verdict. Worse in any one of them is worse."""
    deciding = [name for name in DECIDING if name in pairs]
    tests = distinct_tests(_sample(pairs[name], -1, 1) for name in deciding)
    level = 1 - (1 - LEVEL) / max(1, tests)
    verdicts = {
        name: _difference(name, pairs[name], replays, level).verdict
        for name in deciding
        if measured[name].verdict is not Verdict.INCONCLUSIVE
    }
    for verdict in (Verdict.WORSE, Verdict.BETTER):
        if names := [name for name in verdicts if verdicts[name] is verdict]:
            return verdict, names, level
    return Verdict.INCONCLUSIVE, [], level


def _changed(ours: tuple[_Value, ...], theirs: tuple[_Value, ...]) -> bool:
    """A tie has changed only if none of its modes is a mode of the other run."""
    return ours != theirs and set(ours).isdisjoint(theirs)


def _changed_cases(a: ComparedRun, b: ComparedRun, paired: list[str]) -> list[ChangedCase]:
    changed = []
    for case_id in paired:
        (case, ours), (other, theirs) = a.eligible[case_id], b.eligible[case_id]
        decision = _changed(ours.decisions, theirs.decisions)
        path = _changed(ours.paths, theirs.paths)
        if decision or path:
            unanimous = (
                case.dar == other.dar == 1 if decision else case.tar.seq == other.tar.seq == 1
            )
            changed.append(ChangedCase(case_id, case.task, decision, path, unanimous, ours, theirs))
    return sorted(
        changed, key=lambda c: (not c.decision_changed, not c.unanimous, c.task, c.case_id)
    )


def _differing(a: Mapping[str, Any], b: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: {"a": a[name], "b": b[name]} for name in differing_fields(a, b)}


def compare(plan_a: Plan, a: ComparedRun, plan_b: Plan, b: ComparedRun) -> Comparison:
    require_comparable(plan_a, plan_b)
    paired = [case_id for case_id in a.eligible if case_id in b.eligible]
    if not paired:
        raise EligibilityError(
            f"no case is eligible in both runs (A has {len(a.eligible)}, B has {len(b.eligible)}); "
            "`dfah analyze` gives each run's coverage"
        )
    pairs, changed = _pairs(a, b, paired), _changed_cases(a, b, paired)
    replays = plan_a.design.replays
    measured = {name: _measured(name, each, replays) for name, each in pairs.items()}
    if "gap" in measured and measured["gap"].verdict is not measured["tar_seq"].verdict:
        measured["gap"] = replace(measured["gap"], verdict=Verdict.INCONCLUSIVE)
    return Comparison(
        *_overall(pairs, measured, replays),
        cases_paired=len(paired),
        eligible_only_in_a=len(a.eligible) - len(paired),
        eligible_only_in_b=len(b.eligible) - len(paired),
        differences=measured,
        decisions_changed=sum(case.decision_changed for case in changed),
        paths_changed=sum(case.path_changed for case in changed),
        changed_cases=changed,
        manifest_differences=_differing(asdict(plan_a.manifest), asdict(plan_b.manifest)),
        design_differences=_differing(asdict(plan_a.design), asdict(plan_b.design)),
    )
