"""The cases behind a comparison's figures: those that moved between two runs, the worst first."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter

from dfah_coordinator.measures.compared_run import ComparedRun, DecisionCounts
from dfah_coordinator.measures.comparison import DECIDING, Comparison
from dfah_coordinator.measures.intervals import MEASURES
from dfah_coordinator.measures.paired_figures import ELIGIBLE, score_figure_name
from dfah_protocol.plan import Plan

# Beside the figures, what else may have changed in a case.
DECISION, PATH = "decision", "path"
_VALUES = {name: attrgetter(field) for name, field in MEASURES.items()}


@dataclass(frozen=True, slots=True)
class Move:
    a: float
    b: float
    # How much worse B is, which is negative if it is better.
    loss: float


@dataclass(frozen=True, slots=True)
class Side:
    """What a case did in one run."""

    decisions: DecisionCounts
    # The usual one, or those that tie.
    paths: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, slots=True)
class MovedCase:
    # Its id in B.
    case_id: str
    id_in_a: str
    task: str
    # By figure. A case that was lost has moved from 1 to 0 in `eligible`.
    moves: dict[str, Move]
    # Of `decision` and `path`, those whose usual value changed.
    changes: tuple[str, ...]
    # None where it is ineligible.
    a: Side | None
    b: Side | None

    @property
    def figures(self) -> list[str]:
        return [*self.moves, *self.changes]

    @property
    def is_lost(self) -> bool:
        return self.a is not None and self.b is None

    def losses(self) -> list[float]:
        """In the figures that decide a verdict."""
        deciding = (n for n in self.moves if n in DECIDING or n not in MEASURES)
        return [self.moves[name].loss for name in deciding]


def _move(a: float | None, b: float | None, higher_is_better: bool = True) -> Move | None:
    if a is None or b is None or abs(a - b) < 1e-12:
        return None
    return Move(a, b, a - b if higher_is_better else b - a)


def _side(run: ComparedRun, case_id: str) -> Side | None:
    found = run.eligible.get(case_id)
    return Side(run.decisions[case_id], found[1].paths) if found else None


def _rank(case: MovedCase) -> tuple[bool, float, bool, float, str, str]:
    losses = case.losses()
    worst = max([0.0, *losses])
    is_same = DECISION not in case.changes
    return not case.is_lost, -worst, is_same, -sum(losses), case.task, case.case_id


def moved_cases(
    a: ComparedRun, b: ComparedRun, plan_b: Plan, same: Mapping[str, str], result: Comparison
) -> list[MovedCase]:
    """Those that were lost come first. `same` gives the id in B of each paired case of A."""
    tasks = dict(zip(plan_b.case_ids, plan_b.tasks, strict=True))
    changed = {case.case_id: case for case in result.changed_cases}
    scorers = [s for s in plan_b.design.scorers if score_figure_name(s.name) in result.differences]
    found = []
    for ours, theirs in same.items():
        if not (a.has_tried(ours) and b.has_tried(theirs)):
            continue
        before, after = a.eligible.get(ours), b.eligible.get(theirs)
        moves = {ELIGIBLE: _move(float(bool(before)), float(bool(after)))}
        if before and after and (before[0].dar, before[0].tar) != (after[0].dar, after[0].tar):
            for name, value in _VALUES.items():
                moves[name] = _move(value(before[0]), value(after[0]), name != "gap")
        for scorer in scorers:
            x, y = a.scores[scorer.name].get(ours), b.scores[scorer.name].get(theirs)
            if x and y:
                moves[score_figure_name(scorer.name)] = _move(
                    x.mean, y.mean, scorer.higher_is_better
                )
        changes: tuple[str, ...] = ()
        if case := changed.get(theirs):
            changes = (DECISION,) * case.decision_changed + (PATH,) * case.path_changed
        if (made := {name: move for name, move in moves.items() if move}) or changes:
            sides = _side(a, ours), _side(b, theirs)
            found.append(MovedCase(theirs, ours, tasks[theirs], made, changes, *sides))
    return sorted(found, key=_rank)
