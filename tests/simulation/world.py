"""A fleet on the virtual loop: the real Coordinator and Worker, and a log of every paid call."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from random import Random

from msgspec.structs import replace
from structlog import DropEvent

from dfah_coordinator.evidence.reading import NoRunError, read_run
from dfah_coordinator.planning.plans import freeze
from dfah_coordinator.runs import lifecycle
from dfah_coordinator.runs.coordinator import Coordinator
from dfah_coordinator.runs.deletion import delete_run
from dfah_coordinator.runs.driver import DriverSettings
from dfah_coordinator.runs.status import RunState, status_of
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import StoreError
from dfah_protocol.formats.plan import Controls, Design
from dfah_protocol.log import log
from dfah_protocol.messages import Topic
from dfah_protocol.records.suite import suite_fields
from dfah_protocol.waiting import Sources
from dfah_storage.notes import spare_notes
from dfah_storage.open_runs import mark_open
from dfah_storage.remains import refuse_foreign_files
from dfah_worker.agents.served import ServedAgent
from dfah_worker.deadlines import Stalls
from dfah_worker.execution.episodes import InProcessRunner
from dfah_worker.service.worker import Worker, WorkerSettings
from simulation.clock import Process, VirtualLoop, current_process
from simulation.faults import FaultyQueue, FaultyStore, Truth, Weather
from support.scripted import answer, make_agent, make_suite

_EPOCH_S = 1.8e9
_suite = cache(make_suite)
_events = []


def _keep_event(_logger, _level, event):
    _events.append(event)
    raise DropEvent


@dataclass
class Call:
    seed: int
    case_id: str
    replay: int
    key: str
    process: Process
    started: float
    ended: float | None = None
    cost_micros: int = 0


def lasting(seconds):
    async def behave(call):
        await asyncio.sleep(seconds(call) if callable(seconds) else seconds)
        return "yes"

    return behave


def most_at_once(calls):
    return max(sum(c.started <= call.started < c.ended for c in calls) for call in calls)


class _Freezes(Stalls):
    """Stands in for the watchdog's thread, which cannot see virtual time."""

    def __init__(self, process):
        super().__init__()
        self._process = process

    def total_s(self):
        return self._process.stopped_s


class World:
    """Set `behave(call)` to what the agent does. It returns the decision, or raises."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.weather = Weather(self.random)
        self.values, self.requests = {}, []
        self.store = FaultyStore(self.weather, self.values, self.requests)
        self.truth = Truth(self.values)
        self.queue = FaultyQueue(self.weather)
        self.now = asyncio.get_running_loop().time
        self.grace_s = 2.0
        self.behave = lasting(0.1)
        self.calls, self.processes, self.runs = [], [], []
        # The name of each run that was ever submitted, by its seed. None once it is deleted.
        self._names = []
        # The runs for which a `dfah delete` ended with an error, and was given again.
        self.failed_deletions = set()
        self.events = _events
        _events.clear()
        self.served = ServedAgent.of(make_agent(self._play))

    async def _play(self, case, context):
        call = Call(
            context.seed,
            case.case_id,
            context.replay_index,
            context.idempotency_key,
            current_process(),
            self.now(),
        )
        self.calls.append(call)
        try:
            decision = await self.behave(call)
        finally:
            call.ended = self.now()
        return answer(case, context, decision, cost_usd=call.cost_micros / 1e6)

    def sources(self, skew_s=0.0):
        return Sources(
            lambda: _EPOCH_S + skew_s + self.now(), lambda: f"{self.random.getrandbits(64):016x}"
        )

    def _new_process(self, role):
        self.processes.append(process := Process(f"{role}-{len(self.processes)}"))
        return process, self.sources(skew_s=self.random.uniform(-100, 100))

    def coordinator(self, store=None):
        process, sources = self._new_process("coordinator")
        settings = DriverSettings(grace_s=self.grace_s)
        process.coordinator = Coordinator(store or self.store, self.queue, settings, sources)
        process.start(process.coordinator.run())
        return process

    def worker(self, concurrency, store=None):
        process, sources = self._new_process("worker")
        process.worker = Worker(
            [self.served],
            self.queue,
            (store or self.store).child,
            WorkerSettings(process.name, concurrency),
            InProcessRunner(sources, _Freezes(process)),
            sources,
        )
        process.start(self._work(process))
        return process

    async def _work(self, process):
        try:
            await process.worker.run()
        except StoreError as error:
            # Told to stop, it gives up on a run whose keys keep failing. That is as good as dead.
            # Its last try may have met an ordinary fault, which names no run.
            has_sick_run = self.weather.sick_keys or str(error).startswith("run")
            if not (process.worker.is_draining and has_sick_run):
                raise
            process.is_dead = True

    def other_store(self):
        return FaultyStore(self.weather, {}, [])

    def remove(self, name):
        """As `rm -r` does, with no word to anyone."""
        self._forget(name)
        for key in [key for key in self.values if key.startswith(f"{name}/")]:
            del self.values[key]

    async def delete(self, name, wait_s=None):
        """As `dfah delete` does."""
        run, sources = self.store.child(name), self.sources()

        async def command():
            try:
                await delete_run(run, self.store, name, wait_s, lambda *_: None, sources)
            except StoreError:
                self.failed_deletions.add(name)
                raise

        with suppress(NoRunError):  # An earlier try failed only after its last step.
            await _again_on_error(command)
        self._forget(name)

    def _forget(self, name):
        if name in self.runs:
            self.runs.remove(name)
            self._names[self.seed_of(name)] = None

    def seed_of(self, name):
        return self._names.index(name)

    async def submit(self, cases, *, replays=3, timeout_s=30.0, name=None, **controls):
        suite, name = _suite(cases), name or f"run{len(self._names)}"
        # The seed tells the agent which run a call belongs to.
        design = Design(
            replays=replays,
            seed=len(self._names),
            sample_rate=1.0,
            episode_timeout_s=float(timeout_s),
        )
        self._forget(name)
        self.runs.append(name)
        self._names.append(name)
        manifest = self.served.agent.manifest.model_copy(update=suite_fields(suite))
        plan, sources = freeze(manifest, suite, design), self.sources()

        async def command():
            await refuse_foreign_files(self.store.child(name))
            limits = Controls(**controls)
            await lifecycle.submit(self.store, name, plan, limits, inputs=suite, sources=sources)

        await _again_on_error(command)
        await self.queue.broadcast(Topic.WAKE, name.encode())
        return name

    async def operate(self, name, action):
        """As `dfah cancel` and `dfah resume` do, with `action(view, sources)`."""

        async def command():
            await action(await RunView.open(self.store.child(name)), sources)
            await mark_open(self.store, name, sources.nonce())

        sources = self.sources()
        await _again_on_error(command)

    async def resume(self, name, **changes):
        await self.operate(
            name,
            lambda view, sources: lifecycle.resume(
                view, replace(view.history.controls, **changes), sources
            ),
        )

    async def view(self, name):
        return await RunView.open(self.truth.child(name))

    async def status(self, name):
        return await status_of(await self.view(name), self.sources(), spare_notes(self.truth, name))

    async def sealed(self, name, observers=(), within_s=900, promise="promise 7"):
        """Wait for the seal, and return the verified reading."""
        view, deadline = await self.view(name), self.now() + within_s
        while (status := await status_of(view, self.sources())).state is not RunState.SEALED:
            assert self.now() < deadline, f"{promise}: {name} does not end: {status}"
            await asyncio.sleep(0.5)
        return await read_run(view.run, observers)

    def calls_of(self, name):
        return [call for call in self.calls if call.seed == self.seed_of(name)]

    async def _end(self):
        self.weather.store_faults = self.weather.store_down_until = 0
        self.weather.sick_keys.clear()
        self.behave = lasting(0)
        for process in self.processes:
            process.release()
        await asyncio.sleep(0.001)
        for process in self.processes:
            process.task.cancel()
        await asyncio.gather(*(each.task for each in self.processes), return_exceptions=True)
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _again_on_error(command):
    while True:
        try:
            return await command()
        except StoreError:
            await asyncio.sleep(0.2)


def simulate(story, seed=0):
    """Run `await story(world)` in virtual time, and return what it returns."""

    async def main():
        world = World(seed)
        log.processors = (_keep_event,)
        try:
            result = await story(world)
            for process in world.processes:
                if process.task.done() and not process.task.cancelled():
                    process.task.result()
            assert not errors, f"a callback failed: {errors[0]}"
            return result
        finally:
            await world._end()

    loop, errors, processors = VirtualLoop(), [], log.processors
    loop.set_exception_handler(lambda _loop, context: errors.append(context))
    try:
        return loop.run_until_complete(main())
    finally:
        log.processors = processors
        loop.close()
