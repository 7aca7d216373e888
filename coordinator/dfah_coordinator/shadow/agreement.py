"""How far the replays of a run agree with what production did, and what all traffic would cost."""

from math import fsum

from msgspec import Struct

from dfah_coordinator.evidence.reading import Reading, read_run
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.intervals import AGREEMENT, Interval, mean_interval, wilson
from dfah_protocol.formats.plan import Production, ProductionRun
from dfah_protocol.plan import Plan
from dfah_protocol.production import calls_hash
from dfah_protocol.recording import LeftRecordingError
from dfah_protocol.unrecorded import unrecorded_calls
from dfah_storage.store import Store


class CaseAgreement(Struct, frozen=True):
    """Each figure is the share of the case's replays that did as production did."""

    case_id: str
    # None for an answer in free text, as `production_decision` is.
    decision: float | None
    # The tools' names in order, and the same with their arguments.
    path: float
    calls: float
    unrecorded_calls: int
    production_decision: str | None
    production_path: tuple[str, ...]


class ProductionAgreement(Struct, frozen=True):
    """Means over the compared cases. What was not measured is None."""

    cases_replayed: int
    cases_compared: int
    decision: Interval | None
    path: Interval | None
    calls: Interval | None
    traffic_runs: float
    share_of_traffic: float
    flags_per_100_cases: Interval | None
    cost_per_100_cases_usd: float | None
    # If every run that the cases stand for were replayed.
    projected_flags: float | None
    projected_cost_usd: float | None
    differing_cases: tuple[CaseAgreement, ...]


def compare_case(group: Group, was: ProductionRun) -> CaseAgreement | None:
    """None unless each replay either finished, or failed after leaving the recording.

    Those differ from production. Leaving them out would drop the most divergent cases.
    """
    decisions = paths = calls = unrecorded = 0
    for outcome in group.replays:
        if outcome is None or outcome.lost:
            return None
        # An agent that runs its own tools may have failed without showing its path.
        lacking = max(unrecorded_calls(outcome), outcome.error_kind == LeftRecordingError.__name__)
        unrecorded += lacking
        if outcome.error_kind is None:
            steps = ((step.name, step.arguments_hash) for step in outcome.steps())
            decisions += outcome.decision == was.decision
            paths += outcome.tool_names == was.tool_names
            calls += calls_hash(steps) == was.calls_sha256
        elif not lacking:
            return None
    count = len(group.replays)
    shares = (None if was.decision is None else decisions / count, paths / count, calls / count)
    return CaseAgreement(group.case_id, *shares, unrecorded, was.decision, was.tool_names)


def _shares(case: CaseAgreement) -> tuple[float, float, float]:
    """For finding and ordering the cases that differ. Free text has no decision to differ in."""
    return 1.0 if case.decision is None else case.decision, case.path, case.calls


class ProductionObserver:
    """Give `add` to `read_run`."""

    def __init__(self, plan: Plan, production: Production) -> None:
        self._replays = plan.design.replays
        self._traffic_runs = production.traffic_runs
        self._runs = dict(zip(plan.case_ids, production.runs, strict=True))
        self._compared: list[CaseAgreement] = []
        self._costs: list[float] = []
        self._replayed = self._measured = self._flagged = 0

    def add(self, group: Group) -> None:
        if (was := self._runs[group.case_id]) is None:
            return
        outcomes = [outcome for outcome in group.replays if outcome is not None]
        self._replayed += bool(outcomes)
        self._costs += [outcome.cost_usd for outcome in outcomes if outcome.cost_known]
        if group.report is not None:
            self._measured += 1
            self._flagged += group.report.unanimous_with_path_change
        if compared := compare_case(group, was):
            self._compared.append(compared)

    def _mean(self, name: str) -> Interval | None:
        shares = (getattr(case, name) for case in self._compared)
        sample = [("", share) for share in shares if share is not None]
        return mean_interval(sample, AGREEMENT) if sample else None

    def result(self) -> ProductionAgreement:
        traffic, costs = self._traffic_runs, self._costs
        case_usd = fsum(costs) / len(costs) * self._replays if costs else None
        flags = wilson(self._flagged, self._measured) if self._measured else None
        differing = (case for case in self._compared if min(_shares(case)) < 1)
        return ProductionAgreement(
            cases_replayed=self._replayed,
            cases_compared=len(self._compared),
            decision=self._mean("decision"),
            path=self._mean("path"),
            calls=self._mean("calls"),
            traffic_runs=traffic,
            share_of_traffic=min(1.0, self._replayed / traffic) if traffic else 0.0,
            flags_per_100_cases=flags
            and Interval(100 * flags.point, 100 * flags.low, 100 * flags.high),
            cost_per_100_cases_usd=None if case_usd is None else 100 * case_usd,
            projected_flags=None if flags is None else flags.point * traffic,
            projected_cost_usd=None if case_usd is None else case_usd * traffic,
            differing_cases=tuple(sorted(differing, key=lambda c: (*_shares(c), c.case_id))),
        )


async def read_agreement(run: Store, plan: Plan) -> tuple[Reading, ProductionAgreement] | None:
    """None, at no cost, unless the plan's cases came from production."""
    if plan.production is None:
        return None
    observer = ProductionObserver(plan, plan.production)
    return await read_run(run, [observer.add]), observer.result()
