"""The coordinator's routes: figures of its open runs, and the backlog that workers scale on."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial

import msgspec
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from dfah._serving.monitoring import Monitor, serving_aside, unavailable
from dfah_coordinator.runs.backlog import SELECTORS, AgentBacklog, backlog_by_agent
from dfah_coordinator.runs.coordinator import Coordinator
from dfah_coordinator.runs.driver import RunDriver
from dfah_coordinator.runs.status import progress_of
from dfah_protocol.queue.jetstream import JetStreamQueue
from dfah_storage.store import Store

_STARTING = "starting: the open runs have not been read yet"
_RUN_GAUGES = {
    "planned_episodes": "Episodes in the plan",
    "done_episodes": "Episodes that have ended",
    "failed_episodes": "Episodes that have ended unusable",
    "spent_usd": "What the run has been charged",
    "budget_usd": "The run's cap, if it has one",
    "waiting": "1 if it waits for a worker or the broker; `dfah status` says why",
}


def _backlogs(coordinator: Coordinator) -> list[AgentBacklog]:
    return backlog_by_agent(driver.view.ledger for driver in coordinator.drivers.values())


def _run_values(driver: RunDriver) -> dict[str, float | None]:
    progress = progress_of(driver.view)
    return {
        "planned_episodes": progress.planned,
        "done_episodes": progress.done,
        "failed_episodes": progress.failed,
        "spent_usd": progress.spent_usd,
        "budget_usd": progress.budget_usd,
        "waiting": driver.is_waiting,
    }


class _CoordinatorCollector(Collector):
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def collect(self) -> Iterator[Metric]:
        coordinator, gauge = self._coordinator, GaugeMetricFamily
        if not coordinator.has_caught_up:
            return
        yield gauge("dfah_open_runs", "Runs being driven", len(coordinator.drivers))
        yield gauge("dfah_broken_runs", "Open runs that need repair", len(coordinator.broken))
        yield gauge("dfah_live_workers", "Workers heard lately", len(coordinator.workers.live()))
        about, labels = "Unfinished episodes that the budgets admit", ["build", "adapter", "model"]
        backlog = gauge("dfah_backlog_episodes", about, labels=labels)
        for agent in _backlogs(coordinator):
            backlog.add_metric([getattr(agent, label) for label in labels], agent.episodes)
        yield backlog
        runs = {name: _run_values(driver) for name, driver in coordinator.drivers.items()}
        for figure, about in _RUN_GAUGES.items():
            family = gauge(f"dfah_run_{figure}", about, labels=["run"])
            for name, values in runs.items():
                if (value := values[figure]) is not None:
                    family.add_metric([name], value)
            yield family


async def _backlog(coordinator: Coordinator, request: Request) -> Response:
    query = request.query_params
    if unknown := sorted(set(query) - set(SELECTORS)):
        known = ", ".join(SELECTORS)
        return PlainTextResponse(f"cannot select by {unknown[0]!r}; use {known}\n", 400)
    # A scaler leaves the pool alone on an error, but would shrink it on a false zero.
    if not coordinator.has_caught_up:
        return unavailable(_STARTING)
    agents = [
        agent
        for agent in _backlogs(coordinator)
        if all(getattr(agent, field) in query.getlist(field) for field in query)
    ]
    answer = {"episodes": sum(agent.episodes for agent in agents), "agents": agents}
    return Response(msgspec.json.encode(answer), media_type="application/json")


def serving_coordinator(
    address: tuple[str, int], coordinator: Coordinator, store: Store, queue: JetStreamQueue
) -> AbstractContextManager[None]:
    def obstacle() -> str | None:
        if not queue.connection.client.is_connected:
            return "NATS is not connected"
        return None if coordinator.has_caught_up else _STARTING

    monitor = Monitor("coordinator", store, _CoordinatorCollector(coordinator), obstacle)
    return serving_aside(address, monitor, {"/backlog": partial(_backlog, coordinator)})
