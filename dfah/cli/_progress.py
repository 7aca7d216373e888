"""Shows progress on stderr: a live bar on a terminal, and otherwise a log line now and then."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from dfah_coordinator.runs.status import Progress
from dfah_protocol.log import log
from dfah_protocol.money import cost_micros, format_usd
from dfah_protocol.waiting import task_group

_REDRAW_S = 0.2
_LOG_EVERY_S = 10.0

Show = Callable[[Progress], None]


def spending(progress: Progress) -> str:
    spent = format_usd(cost_micros(progress.spent_usd))
    cap = progress.budget_usd
    return spent if cap is None else f"{spent} of {format_usd(cost_micros(cap))}"


@contextmanager
def _bar() -> Iterator[Show]:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.BarColumn(bar_width=None),
        bars.TextColumn("{task.description}"),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("starting", total=None)

        def show(progress: Progress) -> None:
            text = (
                f"{progress.done:,}/{progress.planned:,} done, {progress.failed:,} failed, "
                f"{spending(progress)} spent,"
            )
            if bar.tasks[0].completed == 0 and progress.done:
                # What an earlier command had done must not count as this one's speed.
                bar.reset(task, completed=progress.done)
            bar.update(task, completed=progress.done, total=progress.planned, description=text)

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
    async def redraw(show: Show) -> None:
        while True:
            await asyncio.sleep(_REDRAW_S)
            if (progress := current()) is not None:
                show(progress)

    with _bar() if sys.stderr.isatty() else _lines() as show:
        async with task_group() as tasks:
            tasks.start_soon(redraw, show)
            yield
            tasks.cancel_scope.cancel()
