"""The coordinator's routes: figures of its open runs, and the backlog that workers scale on."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial

import msgspec
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from dfah._serving.monitoring import Monitor, serving_aside, unavailable
from dfah_coordinator.runs.backlog import SELECTORS, AgentBacklog, backlog_by_agent
from dfah_coordinator.runs.coordinator import Coordinator
from dfah_coordinator.runs.driver import RunDriver
from dfah_coordinator.runs.status import progress_of
from dfah_protocol.obstacles import WORKER_REASONS, WaitReason
from dfah_protocol.queue.jetstream import JetStreamQueue
from dfah_storage.store import Store

_STARTING = "starting: the open runs have not been read yet"
_RUN_GAUGES = {
    "planned_episodes": "Episodes in the plan",
    "done_episodes": "Episodes that have ended",
    "failed_episodes": "Episodes that have ended unusable",
    "spent_usd": "What the run has been charged",
    "budget_usd": "The run's cap, if it has one",
}


def _backlogs(coordinator: Coordinator) -> list[AgentBacklog]:
    return backlog_by_agent(coordinator.backlogs().values())


def _run_values(driver: RunDriver) -> dict[str, float | None]:
    progress = progress_of(driver.view)
    return {
        "planned_episodes": progress.planned,
        "done_episodes": progress.done,
        "failed_episodes": progress.failed,
        "spent_usd": progress.spent_usd,
        "budget_usd": progress.budget_usd,
    }


class _CoordinatorCollector(Collector):
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    def collect(self) -> Iterator[Metric]:
        coordinator, gauge = self._coordinator, GaugeMetricFamily
        if not coordinator.has_caught_up:
            return
        yield gauge("dfah_open_runs", "Runs being driven", len(coordinator.backlogs()))
        yield gauge("dfah_own_runs", "Runs that this coordinator drives", len(coordinator.drivers))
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
        yield from _troubles(coordinator)
        yield from _endings(coordinator)


def _troubles(coordinator: Coordinator) -> Iterator[Metric]:
    gauge, notes = GaugeMetricFamily, coordinator.notes
    broken = sum(each.waits_for(WaitReason.REPAIR) for each in notes.values())
    yield gauge("dfah_broken_runs", "Open runs that need repair", broken)
    waiting = gauge("dfah_run_waiting", "1 if it waits; `dfah status` says why", labels=["run"])
    reasons = gauge("dfah_run_waiting_reason", "1 for what it waits for", labels=["run", "reason"])
    for name, each in notes.items():
        waiting.add_metric([name], each.obstacle is not None)
        if each.obstacle is not None:
            reasons.add_metric([name, str(each.obstacle.reason)], 1)
    yield from (waiting, reasons)
    unable = gauge("dfah_unable_workers", "Live workers that are hindered", labels=["reason"])
    hindered = [each.obstacle_reason for each in coordinator.workers.live()]
    for reason in WORKER_REASONS:
        unable.add_metric([reason], hindered.count(reason))
    yield unable
    about = "Times that a run was set aside while the others went on"
    set_aside = CounterMetricFamily("dfah_runs_set_aside", about, labels=["reason"])
    for cause, count in coordinator.times_set_aside.items():
        set_aside.add_metric([cause], count)
    yield set_aside


def _endings(coordinator: Coordinator) -> Iterator[Metric]:
    about = "1 if it was sealed in the last hour"
    unusable = GaugeMetricFamily(
        "dfah_run_unusable", f"{about} with no eligible case", labels=["run"]
    )
    failed = GaugeMetricFamily(
        "dfah_run_gate_failed", f"{about} and failed its gate", labels=["run", "mode"]
    )
    for name, summary in coordinator.endings.recent().items():
        unusable.add_metric([name], summary.is_unusable)
        if summary.gate_mode is not None:
            failed.add_metric([name, summary.gate_mode], summary.verdict == "failed")
    yield from (unusable, failed)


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
