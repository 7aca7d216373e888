"""Reads a study's runs, verifying each, into the one record that its page and its JSON show."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from dfah_coordinator.evidence.reading import Reading, read_run
from dfah_coordinator.evidence.warnings import gathered_warnings, warnings_of
from dfah_coordinator.studies.differences import add_differences
from dfah_coordinator.studies.primary import PrimaryResult, primary_result, primary_warnings
from dfah_coordinator.studies.results import VariantResult, VariantTally
from dfah_coordinator.studies.running import StudyRuns
from dfah_coordinator.studies.survival import SurvivalTally
from dfah_protocol.formats.journal import Stop
from dfah_protocol.formats.study import StudyOutline
from dfah_protocol.money import to_usd
from dfah_protocol.wording import counted
from dfah_storage.store import Store

STUDY_FORMAT = 1
_WORST_FIRST = (Stop.CANCELLED, Stop.HALTED, Stop.OVERRUN, Stop.BUDGET, Stop.FINISHED)


@dataclass(frozen=True)
class SnapshotRun:
    run: str
    plan_sha256: str
    root_sha256: str


@dataclass(frozen=True)
class Summary:
    format: int
    name: str
    suite: str
    baseline: str
    stop: Stop
    replays: int
    cases_planned: int
    # Every figure of a variant is over these cases, which all variants cover.
    cases: int
    snapshot_sha256: str | None
    budget_usd: float | None
    # Recording included. An episode of unknown cost is charged its reservation.
    charged_usd: float
    comparisons: int
    # The highest level of any difference. Each also gives its own.
    interval_level: float
    primary: PrimaryResult | None
    variants: list[VariantResult]
    snapshot_runs: list[SnapshotRun]
    warnings: list[str]

    def relative_to(self, folder: str) -> "Summary":
        """With no absolute path: a run is given from that folder, or else by its name."""

        def relative(run: str) -> str:
            run = run.removeprefix(f"{folder}/")
            return run.rpartition("/")[2] if run.startswith("/") else run

        return replace(
            self,
            variants=[replace(each, run=relative(each.run)) for each in self.variants],
            snapshot_runs=[replace(each, run=relative(each.run)) for each in self.snapshot_runs],
        )


async def _snapshot_run(run: Store) -> SnapshotRun:
    report = (await read_run(run)).report
    return SnapshotRun(run.url, report.run_plan_sha256, report.episode_artifact_root_sha256)


async def summarise(study: StudyOutline, study_runs: StudyRuns) -> Summary:
    plan = study_runs.runs[0].plan
    cases = min(view.history.released_groups for view in study_runs.runs)
    tallies, readings, results = [], [], []
    survivals = {variant.name: SurvivalTally(cases) for variant in study.variants}
    for variant, view in zip(study.variants, study_runs.runs, strict=True):
        tallies.append(tally := VariantTally(view.plan, cases))
        readings.append(await read_run(view.run, [tally, survivals[variant.name]]))
        root = readings[-1].report.episode_artifact_root_sha256
        results.append(tally.result(variant.name, view.run.url, view.stored.sha256, root))
    for view, result in zip(study_runs.runs, results, strict=True):
        if view.plan.design.tool_faults:
            result.survival = survivals[result.name].against(survivals[study.baseline])
    baseline = tallies[[variant.name for variant in study.variants].index(study.baseline)]
    others = [pair for pair in zip(tallies, results, strict=True) if pair[0] is not baseline]
    comparisons, level = add_differences(baseline, others)
    stop = min((each.stop or Stop.HALTED for each in readings), key=_WORST_FIRST.index)
    warnings = [
        *_reuse_warnings(results, study_runs.reused),
        *_study_warnings(results, readings),
    ]
    if primary := primary_result(plan.design, results):
        warnings[:0] = primary_warnings(primary, cases, plan.groups)
    if stop is Stop.BUDGET:
        covered = f"the budget covers {cases} of {plan.groups} cases, the same for every variant"
        warnings.insert(0, f"{covered}; a higher --budget-usd continues the study")
    return Summary(
        format=STUDY_FORMAT,
        name=study.name,
        suite=f"{plan.manifest.suite_id}@{plan.manifest.suite_version}",
        baseline=study.baseline,
        stop=stop,
        replays=plan.design.replays,
        cases_planned=plan.groups,
        cases=cases,
        snapshot_sha256=plan.design.snapshot_sha256,
        budget_usd=study.budget_usd,
        charged_usd=to_usd(study_runs.spent_micros),
        comparisons=comparisons,
        interval_level=level,
        primary=primary,
        variants=results,
        snapshot_runs=[await _snapshot_run(view.run) for view in study_runs.snapshot_runs],
        warnings=warnings,
    )


def _reuse_warnings(results: list[VariantResult], reused: list[str | None]) -> list[str]:
    named = [(result.name, each) for result, each in zip(results, reused, strict=True) if each]
    if len(named) == len(results):
        return [named[0][1]]
    return [f"{name}: {warning}" for name, warning in named]


def _study_warnings(results: list[VariantResult], readings: list[Reading]) -> Iterator[str]:
    by_variant = {
        result.name: _warnings(result, reading)
        for result, reading in zip(results, readings, strict=True)
    }
    yield from gathered_warnings(by_variant, everyone="each variant")
    if refills := [each.controls.refill for each in readings if each.tally.refillable_groups]:
        yield f"--refill {max(refills) + 1} plays what was lost to infrastructure again"


def _warnings(result: VariantResult, reading: Reading) -> Iterator[str]:
    if reading.stop not in (Stop.FINISHED, Stop.BUDGET):
        yield f"{reading.report.partial_reason}, which stopped the study"
    yield from warnings_of(reading, with_stop=False)
    if result.survival and not result.survival.injected:
        yield "no call met a fault, so this variant shows nothing about them; see its tool_faults"
    if result.snapshot_misses:
        yield (
            f"{result.snapshot_misses} tool calls were not in the snapshot and got no result, "
            "which may count against this variant; see record_with and live_tools"
        )
    for name, score in result.scores.items():
        if score.failed_left_out:
            failed = counted(score.failed_left_out, "failed episode")
            end = "lowest" if score.higher_is_better else "highest"
            yield (
                f"the mean of {name} leaves out {failed}; "
                f"set {name}.{end} to count them as its worst score"
            )
