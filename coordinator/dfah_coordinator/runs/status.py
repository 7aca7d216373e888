"""Where a run stands, and what it waits for."""

from enum import StrEnum, auto
from math import ceil

from msgspec import Struct

from dfah_coordinator.runs.decide import decide
from dfah_coordinator.runs.ledger import AttemptState
from dfah_coordinator.runs.sealing import unwritten_reports
from dfah_coordinator.runs.view import RunView
from dfah_protocol.formats.journal import Stop
from dfah_protocol.money import to_usd
from dfah_protocol.obstacles import Obstacle, WaitReason
from dfah_protocol.waiting import SYSTEM, Sources, moment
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
    reason: WaitReason | None
    progress: Progress
    plan_sha256: str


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


async def _obstacle(view: RunView, now_s: float) -> Obstacle | None:
    if (
        view.history.controls.waits_for_round
        and not view.ledger.open_count
        and not decide(view.ledger, 1)
    ):
        text = "its study's next round; if `dfah study` has stopped, start it again"
        return Obstacle(WaitReason.NEXT_ROUND, text)
    if view.journal.opening.local:
        return None
    if note := await read_note(view.run):
        return note
    # With nothing outstanding, a live coordinator would have released or sealed at once.
    if not view.ledger.open_count and decide(view.ledger, 1) is not None:
        text = "a coordinator; if none serves this store, start `dfah coordinator`"
        return Obstacle(WaitReason.NO_COORDINATOR, text)
    if _is_silent(view, now_s):
        since = moment(view.journal.records[-1].at_us)
        return Obstacle(
            WaitReason.NO_COORDINATOR,
            f"a coordinator or a free worker: nothing was released since {since:%F %T} UTC; "
            "check that `dfah coordinator` is running",
        )
    return None


async def status_of(view: RunView, sources: Sources = SYSTEM) -> Status:
    await view.refresh()
    seal = view.history.seal
    if seal is not None and not await unwritten_reports(view):
        state, obstacle = RunState.SEALED, None
    else:
        obstacle = await _obstacle(view, sources.wall_clock())
        state = RunState.WAITING if obstacle else RunState.RUNNING
    manifest = view.plan.manifest
    return Status(
        run=view.run.url,
        suite=f"{manifest.suite_id}@{manifest.suite_version}",
        state=state,
        stop=seal.stop if seal else None,
        waiting_for=obstacle.text if obstacle else None,
        reason=obstacle.reason if obstacle else None,
        progress=progress_of(view),
        plan_sha256=view.stored.sha256,
    )
