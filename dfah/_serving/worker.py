"""A worker's routes. They read what it counts anyway, so an episode pays nothing for them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dfah._serving.monitoring import Monitor, serving_aside
from dfah_protocol.obstacles import WORKER_REASONS
from dfah_protocol.queue.jetstream import JetStreamQueue
from dfah_storage.store import Store
from dfah_worker.service.worker import Worker


class _WorkerCollector(Collector):
    def __init__(self, worker: Worker, slots: int) -> None:
        self._worker = worker
        self._slots = slots

    def collect(self) -> Iterator[Metric]:
        worker = self._worker
        yield CounterMetricFamily("dfah_worker_episodes", "Episodes played", worker.episodes_played)
        unstored = sum(run.committer.uncommitted for run in worker.runs)
        for name, about, value in (
            ("slots", "Episodes it may play at once", self._slots),
            ("busy_slots", "Episodes under way", worker.slots.busy),
            ("unstored_results", "Results that wait for the store", unstored),
            ("draining", "1 once it has been told to stop", worker.is_draining),
        ):
            yield GaugeMetricFamily(f"dfah_worker_{name}", about, value)
        about = "1 while this hinders it, whatever the run"
        obstacle = GaugeMetricFamily("dfah_worker_obstacle", about, labels=["reason"])
        for reason in WORKER_REASONS:
            obstacle.add_metric([reason], bool(worker.obstacle and worker.obstacle[0] is reason))
        yield obstacle
        about = "Runs that it cannot serve now"
        refused = GaugeMetricFamily("dfah_worker_refused_runs", about, labels=["reason"])
        counts = Counter(str(run.obstacle[0]) for run in worker.runs.refused() if run.obstacle)
        for name, count in counts.items():
            refused.add_metric([name], count)
        yield refused


def serving_worker(
    address: tuple[str, int], worker: Worker, slots: int, store: Store, queue: JetStreamQueue
) -> AbstractContextManager[None]:
    def obstacle() -> str | None:
        if worker.is_draining:
            return "draining"
        if not queue.connection.client.is_connected:
            return "NATS is not connected"
        if worker.obstacle is not None:
            return f"{worker.obstacle.reason}: {worker.obstacle.text}"
        return None if worker.is_ready else "starting"

    collector = _WorkerCollector(worker, slots)
    return serving_aside(address, Monitor("worker", store, collector, obstacle))
