"""What each window of a stream measured. It is derived from the runs, each time they are read."""

from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from dfah_coordinator.evidence.reading import NoRunError, Reading, open_run
from dfah_coordinator.evidence.warnings import warnings_of
from dfah_coordinator.gates.judging import judge
from dfah_coordinator.measures.intervals import Interval, measure_interval
from dfah_coordinator.shadow.agreement import ProductionAgreement, read_agreement
from dfah_coordinator.shadow.windows import STREAMS, read_windows, stream_in
from dfah_protocol.errors import ArtifactError, ConfigurationError
from dfah_protocol.formats.journal import Seal
from dfah_protocol.formats.window import Window
from dfah_protocol.records.gate import GatePolicy
from dfah_storage.store import Store

OPEN, SEALED = "open", "sealed"


class WindowResult(Struct, frozen=True, kw_only=True):
    start: datetime
    end: datetime
    # open, sealed, missing or damaged; or why the window has no run.
    state: str
    detail: str | None
    run: str | None
    cases: int
    skipped: dict[str, int]
    traffic_runs: float
    # The rest is None unless the run is sealed and the figure was measured.
    cases_measured: int | None = None
    flagged_cases: int | None = None
    dar: Interval | None = None
    tar_seq: Interval | None = None
    gap: Interval | None = None
    cost_usd: float | None = None
    production: ProductionAgreement | None = None
    policy_passed: bool | None = None
    failed_checks: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


async def read_trend(store: Store, name: str | None, last: int) -> tuple[str, list[WindowResult]]:
    """The stream's name, which may be left out if there is one stream, and its last windows."""
    names = await store.folders(STREAMS)
    if not names:
        raise ConfigurationError(
            f"{store.url} has no shadow traffic; give `shadow serve`'s --store"
        )
    if name is None and len(names) == 1:
        name = names[0]
    if name not in names:
        raise ConfigurationError(
            f"give --name one of the streams in {store.url}: {', '.join(names)}"
        )
    windows = await read_windows(stream_in(store, name), last)
    return name, [await result_of(store, window) for window in windows]


async def result_of(store: Store, window: Window) -> WindowResult:
    run = None if window.run is None else store.child(window.run)
    result = WindowResult(
        start=datetime.fromtimestamp(window.start, UTC),
        end=datetime.fromtimestamp(window.end, UTC),
        state=window.no_run or OPEN,
        detail=window.detail,
        run=None if run is None else run.url,
        cases=window.cases,
        skipped=window.skipped,
        traffic_runs=window.traffic_runs,
    )
    if run is None:
        return result
    try:
        stored, journal = await open_run(run)
        if not isinstance(journal.records[-1].entry, Seal):
            return result
        read = await read_agreement(run, stored.plan)
        if read is not None and read[0].stop is not None:
            return await _with_measures(result, *read)
    except NoRunError:
        return replace(result, state="missing", detail="its run is not in the store")
    except ArtifactError as error:
        return replace(result, state="damaged", detail=str(error))
    return result


async def _with_measures(
    result: WindowResult, reading: Reading, production: ProductionAgreement
) -> WindowResult:
    report, controls = reading.report, reading.controls
    warnings = warnings_of(reading, with_stop=False)
    if cases := report.case_reports:
        means = {name: measure_interval(cases, name) for name in ("dar", "tar_seq", "gap")}
        result = replace(result, flagged_cases=report.flagged_groups, **means)
    if controls.policy is not None:
        policy = GatePolicy.model_validate(controls.policy)
        gate = await judge(policy, reading)
        failed = tuple(check.name for check in gate.checks if not check.passed)
        result = replace(result, policy_passed=gate.passed, failed_checks=failed)
        warnings += [f"{c.name}: {c.detail}" for c in gate.checks if c.detail and not c.passed]
        warnings += gate.warnings
    is_priced = production.cost_per_100_cases_usd is not None or report.total_cost_usd > 0
    return replace(
        result,
        state=SEALED,
        detail=report.partial_reason or result.detail,
        cases_measured=report.observed_groups,
        cost_usd=report.total_cost_usd if is_priced else None,
        production=production,
        warnings=tuple(warnings),
    )
