"""Where a run stands, and what it waits for."""

from enum import StrEnum, auto

from msgspec import Struct

from dfah_coordinator.runs.decide import decide
from dfah_coordinator.runs.ledger import Fate
from dfah_coordinator.runs.sealing import unwritten_reports
from dfah_coordinator.runs.view import RunView
from dfah_protocol.money import to_usd
from dfah_protocol.waiting import SYSTEM, Sources
from dfah_storage.entries import Stop
from dfah_storage.notes import read_note

_SILENCE_MARGIN_S = 60.0


class RunState(StrEnum):
    RUNNING = auto()
    WAITING = auto()
    SEALED = auto()


class Progress(Struct, frozen=True):
    """`done` counts every episode that has ended, and `failed` those of them that are unusable."""

    planned: int
    done: int
    failed: int
    outstanding: int
    spent_usd: float
    budget_usd: float | None


class Status(Struct, frozen=True):
    run: str
    suite: str
    state: RunState
    stop: Stop | None
    waiting_for: str | None
    progress: Progress
    plan_sha256: str


def progress_of(view: RunView) -> Progress:
    ledger, cap = view.ledger, view.history.controls.budget_micros
    fates = ledger.episodes_by_fate
    failed = fates[Fate.FAILED] + fates[Fate.LOST] + fates[Fate.INTERRUPTED]
    return Progress(
        planned=view.plan.episodes,
        done=fates[Fate.VALID] + failed,
        failed=failed,
        outstanding=ledger.open_count,
        spent_usd=to_usd(ledger.spent_micros),
        budget_usd=None if cap is None else to_usd(cap),
    )


def _silence_s(view: RunView, now_s: float) -> float | None:
    """The age of the last entry, if a live coordinator and worker would have added one by now."""
    design, rate = view.plan.design, view.history.controls.max_rate
    expected_s = (design.episode_timeout_s or 0) + _SILENCE_MARGIN_S
    if rate is not None:
        expected_s += view.ledger.open_count / rate
    silence_s = now_s - view.journal.pages[-1].at_us / 1e6
    return silence_s if silence_s > expected_s else None


async def _waiting_for(view: RunView, now_s: float) -> str | None:
    if view.journal.opening.local:
        return None
    if note := await read_note(view.run):
        return note
    # With nothing outstanding, a live coordinator would have released or sealed at once.
    if not view.ledger.open_count and decide(view.ledger, 1) is not None:
        return "a coordinator; if none serves this store, start `dfah coordinator`"
    if silence_s := _silence_s(view, now_s):
        return (
            f"a coordinator or a free worker: nothing has been released for {silence_s:.0f} s; "
            "check that `dfah coordinator` is running"
        )
    return None


async def status_of(view: RunView, sources: Sources = SYSTEM) -> Status:
    await view.refresh()
    seal = view.history.seal
    if seal is not None and not await unwritten_reports(view):
        state, waiting_for = RunState.SEALED, None
    else:
        waiting_for = await _waiting_for(view, sources.wall_clock())
        state = RunState.WAITING if waiting_for else RunState.RUNNING
    manifest = view.plan.manifest
    return Status(
        run=view.run.url,
        suite=f"{manifest.suite_id}@{manifest.suite_version}",
        state=state,
        stop=seal.stop if seal else None,
        waiting_for=waiting_for,
        progress=progress_of(view),
        plan_sha256=view.stored.sha256,
    )
