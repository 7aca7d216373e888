"""Opens, resumes and cancels a run. Each is an entry in its journal."""

from collections.abc import Mapping
from typing import Any

from dfah_coordinator.evidence.reading import count_late_results
from dfah_coordinator.evidence.walk import list_packs
from dfah_coordinator.planning.plans import design_changes
from dfah_coordinator.planning.settings import check_controls
from dfah_coordinator.runs.decide import next_release
from dfah_coordinator.runs.view import RunView
from dfah_protocol.builds import build_of, method_change
from dfah_protocol.errors import ConfigurationError, DesignConflictError
from dfah_protocol.formats.journal import Cancel, Open, Resume, Stop
from dfah_protocol.formats.plan import Controls
from dfah_protocol.plan import Plan
from dfah_protocol.records.suite import Suite
from dfah_protocol.scores import replaced_scorer
from dfah_protocol.waiting import SYSTEM, Sources
from dfah_storage import keys
from dfah_storage.journal import Journal
from dfah_storage.open_runs import mark_open
from dfah_storage.plans import HashedPlan, decode_plan, encode_plan, read_plan, write_inputs
from dfah_storage.store import Store
from dfah_tracing import telemetry


def refuse_imported(run: Store, stored: Plan) -> None:
    if stored.imported is not None:
        raise ConfigurationError(
            f"{run.url} was imported from logs, so it has no agent to play; "
            "run or import into another folder"
        )


def require_same_method(run: Store, stored: Plan, plan: Plan) -> None:
    if plan.imported is None:
        refuse_imported(run, stored)
    versions = ({pin.name: pin.version for pin in each.design.scorers} for each in (stored, plan))
    cause = method_change(stored.manifest, build_of(plan.manifest)) or replaced_scorer(*versions)
    if cause:
        raise DesignConflictError(
            f"the run in {run.url} cannot go on: {cause} with --out or --name"
        )


def _require_same_design(run: Store, stored: HashedPlan, plan: Plan) -> None:
    require_same_method(run, stored.plan, plan)
    if changes := design_changes(stored.plan, plan):
        raise DesignConflictError(
            f"{run.url} holds a run with another design; it differs in {', '.join(changes)}. "
            "Restore that, or start a new run elsewhere"
        )


async def open_or_resume(
    run: Store,
    plan: Plan,
    controls: Controls,
    *,
    local: bool = False,
    inputs: Suite | None = None,
    traceparent: str | None = None,
    sources: Sources = SYSTEM,
) -> RunView:
    """Create the run, or resume it under these controls. Another design is refused untouched."""
    check_controls(plan, controls)
    stored = await read_plan(run)
    if stored is None:
        stored = decode_plan(await run.create_checked(keys.PLAN, encode_plan(plan)))
    _require_same_design(run, stored, plan)
    journal = Journal(run)
    await journal.catch_up()
    if journal.records and journal.opening.local != local:
        command = "run" if journal.opening.local else "submit"
        raise ConfigurationError(f"{run.url} was started by `dfah {command}`; continue it that way")
    if inputs is not None:
        await write_inputs(run, inputs)
    if not journal.records:
        run_id = sources.nonce()
        opening = Open(run_id, stored.sha256, controls, local, traceparent)
        await journal.append(opening, sources.now_us())
        if journal.opening.run_id == run_id:
            return RunView(run, stored, journal)
    view = await RunView.open(run)
    await resume(view, controls, sources)
    return view


async def resume(view: RunView, controls: Controls, sources: Sources = SYSTEM) -> None:
    """Apply these controls, and reopen a sealed run if that would change anything."""
    check_controls(view.plan, controls)
    while True:
        await view.refresh_journal()
        if view.history.is_cancelled:
            raise ConfigurationError(f"{view.run.url} was cancelled for good; start a new run")
        if not await _would_change(view, controls):
            return
        if await view.append(Resume(controls), sources.now_us()):
            return


def resumed_limits(view: RunView, limits: Mapping[str, Any]) -> dict[str, Any]:
    """The limits that were given. To resume a run that stopped early is to finish it."""
    seal = view.history.seal
    implied = {"stop_early": False} if seal and seal.stop is Stop.SETTLED else {}
    return implied | {name: value for name, value in limits.items() if value is not None}


async def _would_change(view: RunView, controls: Controls) -> bool:
    history = view.history
    if controls != history.controls or history.halt_reason is not None:
        return True
    if history.seal is None:
        return False
    packs, _ = await list_packs(view.run, view.plan)
    if await count_late_results(view.run, view.plan, view.journal, packs):
        return True
    if history.seal.stop is Stop.FINISHED:
        return False
    await view.refresh()
    return next_release(view.ledger, 1) is not None


async def cancel(view: RunView, sources: Sources = SYSTEM) -> bool:
    """Stop the run for good. False if it had already ended, with its verdict or by a cancel."""
    while True:
        await view.refresh_journal()
        seal = view.history.seal
        if view.history.is_cancelled or (seal and seal.stop in (Stop.FINISHED, Stop.SETTLED)):
            return False
        if await view.append(Cancel(), sources.now_us()):
            return True


async def submit(
    store: Store,
    name: str,
    plan: Plan,
    controls: Controls,
    *,
    inputs: Suite | None = None,
    sources: Sources = SYSTEM,
) -> RunView:
    """Hand a run to whichever coordinator serves this store. Safe to repeat."""
    with telemetry.current_span("dfah submit", {"dfah.run.name": name}) as span:
        context = telemetry.traceparent_of(span)
        view = await open_or_resume(
            store.child(name), plan, controls, inputs=inputs, traceparent=context, sources=sources
        )
    await mark_open(store, name, sources.nonce())
    return view
