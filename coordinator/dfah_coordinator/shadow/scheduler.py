"""Closes each window of a stream, submits its run, and expires its inputs.

The order of writes makes every step safe to repeat: the window's files, its entry in the log, the
run, and only then the removal of what the run was made from.
"""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from random import Random

import anyio.to_thread
from msgspec.structs import replace

from dfah_coordinator.runs.service import RunService
from dfah_coordinator.shadow import assembly, cases, expiry, spending, windows
from dfah_coordinator.shadow.examining import examine_alone
from dfah_coordinator.shadow.set_aside import SetAside
from dfah_coordinator.shadow.stalls import frames_of, stall_of
from dfah_coordinator.shadow.windows import STAGED, TAKEN
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.window import Window
from dfah_protocol.log import log
from dfah_protocol.plan import PreparedRun
from dfah_protocol.records.suite import Suite
from dfah_protocol.waiting import SYSTEM, Sources
from dfah_storage import keys
from dfah_storage.frozen_plans import decode_staged_run, encode_staged_run
from dfah_storage.open_runs import mark_open
from dfah_storage.store import Store

_MOST_SUITE_BYTES = 64 * 2**20
_WINDOWS_REMEMBERED = 24


@dataclass(frozen=True)
class StreamSettings:
    name: str
    rules: cases.CaseRules
    # For pseudonyms. Without one, each window gets a random key that is never stored.
    key: bytes | None
    # Pins the agent to a window's suite. ConfigurationError refuses the window.
    prepare: Callable[[Suite], PreparedRun]
    window_s: int
    settle_s: float
    retention_s: float
    max_cases: int
    daily_micros: int | None = None
    # What one case reserves. If given, each window takes no more than its share of the daily cap.
    case_micros: int | None = None
    # Why the agent is given no later turn, if the rules take none for its sake.
    history_refusal: str | None = None

    @property
    def longest_wait_s(self) -> float:
        """With a minute for the step that closes the window."""
        return assembly.ROOT_WAIT_S + 2 * self.window_s + self.settle_s + 60


class Scheduler:
    def __init__(self, store: Store, settings: StreamSettings, sources: Sources = SYSTEM) -> None:
        self._store = store
        self._stream = windows.stream_in(store, settings.name)
        self._settings = settings
        self._sources = sources
        self._started = sources.wall_clock()
        self._indexed_until = 0
        self._sealed: dict[int, spending.Charge] = {}
        # The latest windows, and all that still hold inputs or count against today's cap.
        self.windows: list[Window] = []

    async def step(self) -> None:
        """Do whatever is due. A window that fails holds up no other, and is raised at the end."""
        now, settings = self._sources.wall_clock(), self._settings
        self._started = min(self._started, now)
        await self._catch_up()
        with SetAside() as aside:
            await self._submit_staged(aside)
            with aside.failure_of():
                await self._expire_inputs(now)
            # After a start, exporters get the time to send what they could not deliver before.
            if now - self._started < settings.settle_s:
                return
            until = int((now - settings.settle_s) // settings.window_s) * settings.window_s
            # It is lower than the last if the clock has come back from a jump.
            if until != self._indexed_until:
                await self._close_windows(until, now, aside)
                self._indexed_until = until

    async def committed_today(self) -> int:
        charges = []
        for window in self.windows:
            charge = self._sealed.get(window.number) or await spending.charge_of(
                self._store, window
            )
            if charge.is_final:
                self._sealed[window.number] = charge
            charges.append(charge)
        return spending.committed_today(charges, self._sources.wall_clock())

    @property
    def _next_number(self) -> int:
        return self.windows[-1].number + 1 if self.windows else 0

    async def _catch_up(self) -> None:
        if not self.windows:
            self.windows = await windows.read_windows(self._stream)
        while window := await windows.read_window(self._stream, self._next_number):
            self.windows.append(window)

    async def _files(self, folder: str) -> list[tuple[str, Window]]:
        """The files of closed windows. Those of an attempt that lost its number are removed."""
        known, found = {f"{folder}/{w.file_name}": w for w in self.windows}, []
        for key in await self._stream.keys(folder):
            if key in known:
                found.append((key, known[key]))
            elif (name := windows.FILE_NAME.search(key)) and int(
                name["number"]
            ) < self._next_number:
                await self._stream.delete(key)
        return found

    async def _close_windows(self, until: int, now: float, aside: SetAside) -> None:
        oldest = now - self._settings.retention_s
        if not (batches := await expiry.expire_spans(self._stream, oldest)):
            return
        index = await assembly.index_batches(self._stream, batches)
        for key, _ in await self._files(TAKEN):
            ids = await self._stream.get(key) or b""
            index.forget(ids[at : at + 16] for at in range(0, len(ids), 16))
        passed_over = max((w.end for w in self._begun_before(until) if w.was_thinned), default=0)
        rooted = ((each, trace) for each, trace in index.traces.items() if trace.has_root)
        index.forget([each for each, trace in rooted if trace.due(now, now) < passed_over])
        while closing := self._next_window(index, until, now):
            if not await self._close(*closing, was_thinned=index.rate < 1):
                # Another receiver closed it, and has the better knowledge of what is left.
                return
            index.forget(closing[2])
            await self._submit_staged(aside)
        for key in index.spent_batches(until):
            await self._stream.delete(key)

    def _begun_before(self, until: int) -> list[Window]:
        """Leaves out those that a wrong clock closed, until their time has really come."""
        return [window for window in self.windows if window.start < until]

    def _next_window(
        self, index: assembly.BatchIndex, until: int, now: float
    ) -> tuple[int, int, dict[bytes, assembly.PendingTrace]] | None:
        length, traces = self._settings.window_s, index.traces
        due = {trace_id: trace.due(self._started, now) for trace_id, trace in traces.items()}
        start = int(min(due.values(), default=until) // length) * length
        # What was stored after its window had closed goes into the next.
        start = max([start, *(window.end for window in self._begun_before(until))])
        end = (start // length + 1) * length
        if end > until:
            return None
        return start, end, {each: traces[each] for each, moment in due.items() if moment < end}

    async def _most_cases(self) -> int:
        """Fewer cases, not a smaller budget: a run that its budget cuts short fails a policy."""
        settings = self._settings
        if settings.daily_micros is None or settings.case_micros is None:
            return settings.max_cases
        left = settings.daily_micros - await self.committed_today()
        share = spending.even_share(left, self._sources.wall_clock(), settings.window_s)
        return max(1, min(settings.max_cases, share // settings.case_micros))

    async def _sample(
        self, traces: Mapping[bytes, assembly.PendingTrace]
    ) -> tuple[list[cases.ExaminedTrace], float]:
        """Reads traces until the window has its cases, and gives the rate that this amounts to."""
        order, rate = assembly.ranked(traces)
        examined: list[cases.ExaminedTrace] = []
        rules = self._settings.rules
        most, usable, size, read = await self._most_cases(), 0, 0, 0
        async for spans in assembly.load_traces(self._stream, traces, order):
            if usable == most or size > _MOST_SUITE_BYTES:
                rate *= read / len(order)
                break
            turns = await anyio.to_thread.run_sync(examine_alone, spans, rules)
            read += 1
            # If a session does not fit, each of its turns has the same chance.
            Random(spans[0].trace_id).shuffle(turns)
            for seen, case_bytes in turns:
                if seen.reason is None and usable == most:
                    seen = seen._replace(reason=cases.UNSAMPLED)
                usable += seen.reason is None
                size += case_bytes
                # Of a history that is not replayed, only that there was one still matters.
                unused = seen._replace(run=None, history=seen.history[:1])
                examined.append(seen if seen.reason is None else unused)
        return cases.without_undecided(examined), rate

    async def _close(
        self,
        start: int,
        end: int,
        traces: Mapping[bytes, assembly.PendingTrace],
        *,
        was_thinned: bool,
    ) -> bool:
        settings = self._settings
        examined, rate = await self._sample(traces)
        key = settings.key or (self._sources.nonce() + self._sources.nonce()).encode()
        suite = await anyio.to_thread.run_sync(
            cases.build_suite, settings.name, examined, settings.rules, key, rate
        )
        count, skipped = len(suite.cases) if suite else 0, cases.count_reasons(examined)
        window = Window(
            number=self._next_number,
            nonce=self._sources.nonce(),
            start=start,
            end=end,
            closed_at=self._sources.wall_clock(),
            sample_rate=rate,
            traffic_runs=cases.traffic_runs(examined) / rate,
            was_thinned=was_thinned,
            cases=count,
            skipped=skipped,
            detail=settings.history_refusal if cases.CONTINUED in skipped else None,
        )
        window = await self._stage(window, suite) if suite else replace(window, no_run="no_cases")
        await self._stream.create_checked(f"{TAKEN}/{window.file_name}", b"".join(traces))
        if not await windows.append_window(self._stream, window):
            return False
        self.windows.append(window)
        (log.info if window.run else log.warning)(
            "window_closed",
            **{name: getattr(window, name) for name in ("run", "no_run", "detail", "cases")},
            skipped=skipped,
        )
        return True

    async def _stage(self, window: Window, suite: Suite) -> Window:
        try:
            prepared = await anyio.to_thread.run_sync(self._settings.prepare, suite)
        except ConfigurationError as refusal:
            return replace(window, no_run="refused", detail=str(refusal))
        except Exception as error:  # The same cases would fail again, and hold up all later ones.
            log.error("window_set_aside", exception=frames_of(error))
            return replace(window, no_run="refused", detail=stall_of(error).text)
        cap, controls = self._settings.daily_micros, prepared.controls
        left = None if cap is None else cap - await self.committed_today()
        budget = spending.window_budget(prepared.plan, controls, left)
        if (
            budget is not None
            and budget < prepared.plan.design.replays * controls.reservation_micros
        ):
            return replace(window, no_run="over_budget")
        prepared = dataclasses.replace(prepared, controls=replace(controls, budget_micros=budget))
        staged = await anyio.to_thread.run_sync(encode_staged_run, prepared)
        await self._stream.create_checked(f"{STAGED}/{window.file_name}", staged)
        name = windows.run_name(self._settings.name, window.start)
        return replace(window, run=name, budget_micros=budget)

    async def _submit_staged(self, aside: SetAside) -> None:
        for key, window in await self._files(STAGED):
            if window.run is not None:
                with aside.failure_of(f"the run {window.run} is not submitted"):
                    await self._submit(key, window.run)

    async def _submit(self, key: str, run: str) -> None:
        if (staged := await self._stream.get(key)) is None:
            return
        if await self._store.child(run).get(keys.journal_entry(0)) is None:
            prepared = await anyio.to_thread.run_sync(decode_staged_run, staged)
            await RunService(sources=self._sources).submit(self._store, run, prepared)
        else:
            # Submitting again would undo what an operator has done to the run since.
            await mark_open(self._store, run, self._sources.nonce())
        await self._stream.delete(key)

    async def _expire_inputs(self, now: float) -> None:
        oldest = now - self._settings.retention_s
        await self._files(TAKEN)  # For what it removes.
        await expiry.expire_windows(self._store, self._stream, oldest, self._sources)
        forgettable = self.windows[:-_WINDOWS_REMEMBERED]
        for window in (w for w in forgettable if w.end < oldest - 2 * spending.DAY_S):
            self.windows.remove(window)
            self._sealed.pop(window.number, None)
