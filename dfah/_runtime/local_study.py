"""Runs a study's variants in the local runtime."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from dfah._runtime.local import local_workers, work_during
from dfah_coordinator.runs.coordinator import Coordinator
from dfah_coordinator.runs.local import local_settings
from dfah_protocol.options import RunOptions
from dfah_protocol.queue import Queue
from dfah_protocol.records.suite import Suite
from dfah_protocol.waiting import task_group
from dfah_storage.directory import DirectoryStore
from dfah_storage.unwritten import restore_every_unwritten
from dfah_worker.agents.served import ServedAgent, one_for_each_build


@dataclass(frozen=True)
class LocalStudyRuntime:
    store: DirectoryStore
    # By variant.
    agents: Mapping[str, ServedAgent]
    options: RunOptions
    needs_inputs = False

    async def with_workers(
        self,
        variants: Sequence[str],
        suites: Sequence[Suite],
        job: Callable[[Queue], Awaitable[None]],
    ) -> None:
        agents = one_for_each_build(self.agents[name] for name in variants)
        workers = local_workers(self.store, agents, suites, self.options, is_one_run=False)
        async with workers as ready, task_group() as tasks:
            await restore_every_unwritten(self.store)
            coordinator = Coordinator(self.store, ready.queue, local_settings(ready.is_gone))
            tasks.start_soon(coordinator.run)
            await work_during(ready, partial(job, ready.queue))
            tasks.cancel_scope.cancel()
