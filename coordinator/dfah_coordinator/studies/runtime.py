"""Where a study's runs are played."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from dfah_coordinator.runs.service import Connect
from dfah_protocol.queue import Queue
from dfah_protocol.records.suite import Suite
from dfah_storage.store import Store


class StudyRuntime(Protocol):
    """Where a study's runs are played: on this machine, or by a fleet. The runs are the same."""

    @property
    def store(self) -> Store: ...

    @property
    def needs_inputs(self) -> bool:
        """Whether its workers get the suites through the store."""

    async def with_workers(
        self,
        variants: Sequence[str],
        suites: Sequence[Suite],
        job: Callable[[Queue], Awaitable[None]],
    ) -> None:
        """Do the job, while a coordinator and workers for these variants serve the store."""


@dataclass(frozen=True)
class FleetStudyRuntime:
    store: Store
    connect: Connect
    needs_inputs = True

    async def with_workers(
        self,
        variants: Sequence[str],
        suites: Sequence[Suite],
        job: Callable[[Queue], Awaitable[None]],
    ) -> None:

        async with self.connect() as queue:
            await job(queue)
