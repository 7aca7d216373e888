"""Where a run stands, and what it waits for."""

from collections.abc import Iterable
from datetime import datetime
from enum import Enum, StrEnum, auto
from math import ceil
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from dfah_coordinator.runs.decide import decide
from dfah_coordinator.runs.ledger import AttemptState
from dfah_coordinator.runs.sealing import unwritten_reports
from dfah_coordinator.runs.summary import Summary, summarize
from dfah_coordinator.runs.view import RunView
from dfah_protocol.formats.journal import Seal, Stop
from dfah_protocol.formats.note import UnableWorker
from dfah_protocol.formats.plan import Controls
from dfah_protocol.money import cost_micros, to_usd
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.waiting import SYSTEM, Sources, moment
from dfah_storage.notes import Troubles, read_note
from dfah_storage.run_folder import TRUST_S
from dfah_storage.store import Store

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
    # What the budget was charged. An attempt of unknown cost is charged its reservation.
    spent_usd: float
    budget_usd: float | None
    # The number of those, and the cost of the others. Release 0.2.0 sealed neither.
    unknown_costs: int | None = None
    known_cost_usd: float | None = None


class Status(Struct, frozen=True):
    run: str
    suite: str
    state: RunState
    stop: Stop | None
    waiting_for: str | None
    reason: WaitReason | None
    progress: Progress
    plan_sha256: str
    opened_at: datetime
    agent: str
    # Once it is sealed.
    summary: Summary | None = None
    unable_workers: tuple[UnableWorker, ...] = ()
    # Its episodes came from logs.
    imported: bool = False


def progress_of(view: RunView) -> Progress:
    ledger, cap = view.ledger, view.history.controls.budget_micros
    states = ledger.episodes_by_state
    failed = (
        states[AttemptState.FAILED] + states[AttemptState.LOST] + states[AttemptState.INTERRUPTED]
    )
    return Progress(
        planned=view.plan.episodes,
        done=states[AttemptState.VALID] + failed,
        failed=failed,
        outstanding=ledger.open_count,
        spent_usd=to_usd(ledger.spent_micros),
        budget_usd=None if cap is None else to_usd(cap),
        unknown_costs=ledger.unknown_costs,
        known_cost_usd=to_usd(ledger.known_cost_micros),
    )


def _is_silent(view: RunView, now_s: float) -> bool:
    """Whether a live coordinator and a free worker would have added an entry by now.

    Only this hint compares the clocks of two machines.
    """
    controls, open_count = view.history.controls, view.ledger.open_count
    rounds = ceil(open_count / controls.max_in_flight) if controls.max_in_flight else 1
    expected_s = rounds * (view.plan.design.episode_timeout_s or 0) + _SILENCE_MARGIN_S
    if controls.max_rate is not None:
        expected_s += open_count / controls.max_rate
    return now_s - view.journal.records[-1].at_us / 1e6 > expected_s


def _obstacle(view: RunView, noted: Obstacle | None, now_s: float) -> Obstacle | None:
    if (
        view.history.controls.waits_for_round
        and not view.ledger.open_count
        and not decide(view.ledger, 1)
    ):
        text = "its study's next round; if `dfah study` has stopped, start it again"
        return Obstacle(WaitReason.NEXT_ROUND, text)
    if view.journal.opening.local:
        return None
    if noted is not None and not (noted.reason is WaitReason.TURN and view.ledger.open_count):
        return noted
    # With nothing outstanding, a live coordinator would have released or sealed at once.
    if not view.ledger.open_count and decide(view.ledger, 1) is not None:
        text = "a coordinator; if none serves this store, start `dfah coordinator`"
        return Obstacle(WaitReason.NO_COORDINATOR, text)
    if _is_silent(view, now_s):
        return _silence_since(view.journal.records[-1].at_us)
    return None


def _silence_since(at_us: int) -> Obstacle:
    return Obstacle(
        WaitReason.NO_COORDINATOR,
        f"a coordinator or a free worker: nothing was released since {moment(at_us):%F %T} UTC; "
        "check that `dfah coordinator` is running",
    )


def standstill(open_runs: Iterable[RunView], now_s: float) -> Obstacle | None:
    """The note that a run waits for its turn outlasts its coordinator. The other runs show that."""
    submitted = [view for view in open_runs if not view.journal.opening.local]
    if submitted and all(_is_silent(view, now_s) for view in submitted):
        return _silence_since(max(view.journal.records[-1].at_us for view in submitted))
    return None


def held_up(status: Status, obstacle: Obstacle | None) -> Status:
    if obstacle is None or status.state is RunState.SEALED:
        return status
    return replace(
        status, state=RunState.WAITING, waiting_for=obstacle.text, reason=obstacle.reason
    )


def sealed_progress(seal: Seal, controls: Controls) -> Progress:
    cap, charged = controls.budget_micros, seal.measures["total_cost_usd"]
    known = charged if seal.unknown_costs == 0 else seal.known_cost_usd
    return Progress(
        planned=seal.measures["episodes_planned"],
        done=seal.measures["episodes_completed"],
        failed=seal.failed_episodes or 0,
        outstanding=0,
        spent_usd=to_usd(cost_micros(charged)),
        budget_usd=None if cap is None else to_usd(cap),
        unknown_costs=seal.unknown_costs,
        known_cost_usd=None if known is None else to_usd(cost_micros(known)),
    )


def _knows_failures(seal: Seal) -> bool:
    """Release 0.2.0 did not count them in its seals."""
    measures = seal.measures
    is_all_eligible = measures["episodes_completed"] == measures["episodes_eligible"]
    return is_all_eligible or seal.failed_episodes is not None


class Detail(Enum):
    """How much of a sealed run is read."""

    # The seal alone. `failed` is not to be shown, since an older seal does not hold it.
    SEAL = auto()
    # The packs too, but only if the seal does not hold `failed`.
    FAILURES = auto()
    PACKS = auto()


def is_told_by(seal: Seal, detail: Detail) -> bool:
    """Whether the seal alone gives this much."""
    return detail is Detail.SEAL or (detail is Detail.FAILURES and _knows_failures(seal))


class _Named(Protocol):
    @property
    def suite_id(self) -> str: ...
    @property
    def suite_version(self) -> str: ...
    @property
    def adapter(self) -> str: ...
    @property
    def model(self) -> str: ...


def names_of(manifest: _Named) -> tuple[str, str]:
    """Of the suite and of the agent."""
    suite = f"{manifest.suite_id}@{manifest.suite_version}"
    return suite, f"{manifest.adapter} ({manifest.model})"


async def status_of(
    view: RunView,
    sources: Sources = SYSTEM,
    spare_notes: Store | None = None,
    detail: Detail = Detail.PACKS,
) -> Status:
    """Raises RunGoneError if the run has been deleted."""
    await view.folder.confirm(TRUST_S)
    await view.refresh_journal()
    seal = view.history.seal
    if seal and is_told_by(seal, detail):
        progress = sealed_progress(seal, view.history.controls)
    else:
        await view.refresh()
        seal, progress = view.history.seal, progress_of(view)
    summary, troubles, obstacle = None, Troubles(), None
    if seal is not None and not await unwritten_reports(view):
        state, summary = RunState.SEALED, await summarize(view)
    else:
        if not view.journal.opening.local:
            troubles = await read_note(view.run, spare_notes)
        obstacle = _obstacle(view, troubles.obstacle, sources.wall_clock())
        state = RunState.WAITING if obstacle else RunState.RUNNING
    suite, agent = names_of(view.plan.manifest)
    return Status(
        run=view.run.url,
        suite=suite,
        state=state,
        stop=seal.stop if seal else None,
        waiting_for=obstacle.text if obstacle else None,
        reason=obstacle.reason if obstacle else None,
        progress=progress,
        plan_sha256=view.stored.sha256,
        opened_at=moment(view.journal.records[0].at_us),
        agent=agent,
        summary=summary,
        unable_workers=troubles.unable_workers,
        imported=view.plan.imported is not None,
    )
