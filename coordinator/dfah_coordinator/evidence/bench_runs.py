"""Reads and verifies a run directory that dfah-bench 0.1.3 wrote. It never writes to one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dfah_coordinator.evidence.bench_files import (
    EPISODE,
    Committed,
    RunPlan,
    read_committed,
    read_plan,
    read_reports,
    report_key,
    require,
)
from dfah_coordinator.evidence.reading import Observer, Reading
from dfah_coordinator.measures.groups import Group, measure_group
from dfah_coordinator.measures.tally import Tally
from dfah_protocol.canonical import content_hash
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.journal import Stop
from dfah_protocol.formats.plan import Controls, Design
from dfah_protocol.plan import Plan
from dfah_protocol.records.report import ReportRecord, mark_verified
from dfah_protocol.states import ReportStatus
from dfah_storage.keys import BENCH_PLAN as PLAN
from dfah_storage.store import Store


@dataclass(frozen=True)
class BenchReading(Reading):
    """A reading of a dfah-bench run. Nothing may be written into such a run."""


async def is_bench_run(run: Store) -> bool:
    return await run.get(PLAN) is not None or "starts" in await run.folders()


async def read_bench_run(
    run: Store, observers: Sequence[Observer] = (), *, report_id: str | None = None
) -> BenchReading:
    """The latest report, or the one with this id, with its stored values.

    Every report is checked against the episodes. ArtifactError names the first piece that differs.
    """
    plan = await read_plan(run)
    reports = await read_reports(run, plan)
    chosen = next((each for each in reports if report_id in (None, each.report_id)), None)
    if chosen is None:
        raise ArtifactError(f"{run.url} has no report {report_id}")
    committed = await read_committed(run, plan, reports[0])
    # A resumed run has a report for each stop, which covers the episodes that had ended by then.
    committed.sort()
    for report in reports:
        tally = _verify(plan, report, committed[: report.episode_artifact_count])
        if report is chosen:
            chosen_tally = tally
    counted = committed[: chosen.episode_artifact_count]

    async def walk(watching: Sequence[Observer]) -> None:
        for group in _groups(plan, counted) if watching else ():
            for observe in watching:
                observe(group)

    await walk(observers)
    mark_verified(chosen)
    # The amount of a budget is not stored, so a stop at one is told only by the report's reason.
    stop = Stop.HALTED if _met_budget(chosen) else Stop.FINISHED
    controls = Controls(mode=chosen.mode)
    return BenchReading(chosen, _our_plan(plan, chosen), controls, stop, chosen_tally, walk)


async def read_bench_group(run: Store, case_id: str, *, report_id: str | None = None) -> Group:
    found: list[Group] = []

    def keep(group: Group) -> None:
        if group.case_id == case_id:
            found.append(group)

    plan = (await read_bench_run(run, [keep], report_id=report_id)).plan
    if not found:
        raise ArtifactError(f"the run has no case {case_id!r}; its first is {plan.case_ids[0]!r}")
    return found[0]


def _groups(plan: RunPlan, committed: list[Committed]) -> Iterator[Group]:
    outcomes = {each.slot.number: each.outcome for each in committed}
    for position, (case_id, task) in enumerate(sorted(plan.case_tasks.items())):
        numbers = range(position * plan.replays, (position + 1) * plan.replays)
        yield measure_group(case_id, task, list(map(outcomes.get, numbers)), [])


def _met_budget(report: ReportRecord) -> bool:
    return (report.partial_reason or "").startswith("budget")


def _verify(plan: RunPlan, report: ReportRecord, committed: list[Committed]) -> Tally:
    tally = Tally()
    for group in _groups(plan, committed):
        tally.add(group)
    leaves = [
        {
            "manifest_hash": plan.manifest_hash,
            "case_id": each.slot.case_id,
            "replay_index": each.slot.replay_index,
            "episode_sha256": each.sha256,
        }
        for each in sorted(committed, key=lambda each: each.slot)
    ]
    root = content_hash(leaves)
    expected: dict[str, Any] = {"episode_artifact_root_sha256": root} | tally.report_fields()
    # Each of our latencies is rounded to a microsecond.
    if abs(expected["total_latency_ms"] - report.total_latency_ms) <= len(committed) / 1000:
        del expected["total_latency_ms"]
    is_whole = not tally.ineligible_groups and not _met_budget(report)
    expected["status"] = ReportStatus.COMPLETE if is_whole else ReportStatus.PARTIAL
    if is_whole:
        expected |= {"partial_reason": None, "budget_exceeded": False}
    require(report_key(report), report, expected, _suspects(report, tally, committed))
    return tally


def _suspects(report: ReportRecord, tally: Tally, committed: list[Committed]) -> str:
    """The root hash cannot tell which episode was changed, but a case's measures may."""
    if differing := set(report.case_reports).symmetric_difference(tally.case_reports):
        case_id = min(case.case_id for case in differing)
        keys = [EPISODE.format(each.slot.key) for each in committed if each.slot.case_id == case_id]
        return f"the episodes of case {case_id!r} ({', '.join(keys)})"
    return "the files in episodes/"


def _our_plan(plan: RunPlan, report: ReportRecord) -> Plan:
    case_ids = tuple(sorted(plan.case_tasks))
    return Plan(
        manifest=report.manifest,
        design=Design(
            replays=plan.replays,
            seed=plan.seed,
            sample_rate=plan.sample_rate,
            episode_timeout_s=plan.episode_timeout_s,
        ),
        suite_cases_total=plan.suite_cases_total,
        case_ids=case_ids,
        tasks=tuple(plan.case_tasks[case_id] for case_id in case_ids),
    )
