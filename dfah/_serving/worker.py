"""A worker's routes. They read what it counts anyway, so an episode pays nothing for them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dfah._serving.monitoring import Monitor, serving_aside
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
        for name, about, value in (
            ("slots", "Episodes it may play at once", self._slots),
            ("busy_slots", "Episodes under way", worker.busy_slots),
            ("unstored_results", "Results that wait for the store", worker.committer.uncommitted),
            ("draining", "1 once it has been told to stop", worker.is_draining),
        ):
            yield GaugeMetricFamily(f"dfah_worker_{name}", about, value)


def serving_worker(
    address: tuple[str, int], worker: Worker, slots: int, store: Store, queue: JetStreamQueue
) -> AbstractContextManager[None]:
    def obstacle() -> str | None:
        if worker.is_draining:
            return "draining"
        if not queue.connection.client.is_connected:
            return "NATS is not connected"
        return None if worker.is_ready else "starting"

    collector = _WorkerCollector(worker, slots)
    return serving_aside(address, Monitor("worker", store, collector, obstacle))
