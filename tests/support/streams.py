"""A shadow stream in memory, on a clock that the test moves."""

import asyncio
from dataclasses import replace
from functools import partial

from dfah._shadow.settings import case_rules
from dfah_coordinator.planning.prepare import prepare_run
from dfah_coordinator.planning.settings import RunSettings, controls_for, design_for
from dfah_coordinator.shadow.intake import Intake
from dfah_coordinator.shadow.scheduler import Scheduler, StreamSettings
from dfah_coordinator.shadow.windows import read_windows, stream_in
from dfah_protocol.options import make_options
from dfah_protocol.recording import recording_of
from dfah_protocol.waiting import Sources
from dfah_storage.memory import MemoryStore
from dfah_storage.plans import read_inputs
from dfah_worker.agents.served import ServedAgent
from support.scripted import make_agent
from support.traffic import as_protobuf, trace_id

HOUR, DAY = 3600, 86_400
MIDNIGHT = 20_000 * DAY
RESERVING = make_options({"max_episode_cost_usd": 1})
SETTINGS = StreamSettings(
    name="s",
    rules=case_rules(["yes,no"], (), None),
    key=b"key",
    prepare=partial(
        prepare_run,
        ServedAgent.of(make_agent(print)).describe(),
        settings=RunSettings(design_for(RESERVING, ()), controls_for(RESERVING), {}),
    ),
    window_s=HOUR,
    settle_s=60,
    retention_s=DAY,
    max_cases=100,
)


class World:
    def __init__(self, **changes):
        self.store, self.now = MemoryStore(), MIDNIGHT
        self.sources = Sources(wall_clock=lambda: self.now)
        self.settings = replace(SETTINGS, **changes)
        self.scheduler = self.started()

    def started(self, store=None):
        return Scheduler(store or self.store, self.settings, self.sources)

    async def send(self, at, spans, rate=1.0):
        self.now = MIDNIGHT + at
        intake = Intake(stream_in(self.store, "s"), rate, None, self.sources)
        writer = asyncio.create_task(intake.run())
        await intake.take(as_protobuf(spans), is_json=False, is_gzip=False)
        writer.cancel()

    async def step(self, at):
        self.now = MIDNIGHT + at
        await self.scheduler.step()
        return await read_windows(stream_in(self.store, "s"))

    async def replayed(self):
        """For each window, the numbers of the traces in its run."""
        numbers, found = {trace_id(n).hex(): n for n in range(300)}, []
        for window in await read_windows(stream_in(self.store, "s")):
            suite = window.run and await read_inputs(self.store.child(window.run))
            recordings = list(map(recording_of, suite.cases if suite else ()))
            assert all(
                each.calls[0].result == {"found": numbers[each.trace_id]} for each in recordings
            )
            found.append(sorted(numbers[each.trace_id] for each in recordings))
        return found

    def raw_keys(self):
        folders = ("/spans/", "/staged/", "/taken/", "/inputs/")
        return [key for key in self.store.values if any(each in key for each in folders)]
