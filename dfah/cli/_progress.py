"""Shows progress on stderr: a live bar on a terminal, and otherwise a log line now and then."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from dfah._pages.spending_text import spending
from dfah_coordinator.runs.status import Progress
from dfah_protocol.log import log
from dfah_protocol.waiting import task_group

_REDRAW_S = 0.2
_LOG_EVERY_S = 10.0
# The time left needs several results, and one episode may take minutes.
_SPEED_WINDOW_S = 1800.0

Show = Callable[[Progress], None]


def _counts(progress: Progress) -> str:
    return (
        f"{progress.done:,}/{progress.planned:,} done, {progress.failed:,} failed, "
        f"cost {spending(progress)},"
    )


@contextmanager
def _bar(first: Progress) -> Iterator[Show]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.BarColumn(bar_width=None),
        bars.TextColumn("{task.description}"),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=Console(stderr=True, soft_wrap=True),
        speed_estimate_period=_SPEED_WINDOW_S,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        # What an earlier command had done must not count as this one's speed.
        task = bar.add_task(_counts(first), total=first.planned, completed=first.done)

        def show(now: Progress) -> None:
            bar.update(task, completed=now.done, total=now.planned, description=_counts(now))

        yield show


@contextmanager
def _lines() -> Iterator[Show]:
    due = 0.0

    def show(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_EVERY_S
            log.info(
                "progress",
                done=progress.done,
                planned=progress.planned,
                failed=progress.failed,
                spent_usd=progress.spent_usd,
            )

    yield show


@asynccontextmanager
async def showing_progress(current: Callable[[], Progress | None]) -> AsyncIterator[None]:
    async def redraw() -> None:
        # Not before there is progress, so that `run=` gets a line of its own.
        await asyncio.sleep(_REDRAW_S)
        while (progress := current()) is None:
            await asyncio.sleep(_REDRAW_S)
        with _bar(progress) if sys.stderr.isatty() else _lines() as show:
            while True:
                show(progress := current() or progress)
                await asyncio.sleep(_REDRAW_S)

    async with task_group() as tasks:
        tasks.start_soon(redraw)
        yield
        tasks.cancel_scope.cancel()
