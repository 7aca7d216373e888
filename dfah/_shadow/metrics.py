"""The receiver's Prometheus metrics. A figure that was not measured has no sample."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dfah_coordinator.shadow.intake import Intake
from dfah_coordinator.shadow.monitor import StreamMonitor
from dfah_coordinator.shadow.receiver import Receiver
from dfah_coordinator.shadow.trend import SEALED, WindowResult
from dfah_protocol.money import to_usd

_PREFIX = "dfah_shadow_"
_POLICY = "1 if the policy passed, 0 if it failed"
# Of the latest sealed window.
_MEASURES: dict[str, tuple[str, Callable[[WindowResult], float | None]]] = {
    "policy_passed": (_POLICY, lambda w: w.policy_passed),
    "sealed_window_end_seconds": ("The Unix time of its end", lambda w: w.end.timestamp()),
    "cases_measured": ("Cases with every replay usable", lambda w: w.cases_measured),
    "flagged_cases": ("Cases with one decision and several paths", lambda w: w.flagged_cases),
    "dar": ("Decision agreement", lambda w: w.dar.point if w.dar else None),
    "tar_seq": ("Tool-path agreement", lambda w: w.tar_seq.point if w.tar_seq else None),
    "production_decision_agreement": (
        "Replays that decided as production did",
        lambda w: w.production.decision.point if w.production and w.production.decision else None,
    ),
    "production_path_agreement": (
        "Replays that took production's path",
        lambda w: w.production.path.point if w.production and w.production.path else None,
    ),
}


class ShadowCollector(Collector):
    def __init__(
        self, stream: str, intake: Intake, receiver: Receiver, monitor: StreamMonitor
    ) -> None:
        self._stream = stream
        self._intake = intake
        self._receiver = receiver
        self._monitor = monitor

    def collect(self) -> Iterator[Metric]:
        monitor, counter, gauge = self._monitor, CounterMetricFamily, GaugeMetricFamily
        windows = list(monitor.results.values())
        yield self._family(counter, "spans", "Spans received", self._intake.spans, "fate")
        yield self._family(counter, "requests", "HTTP answers", self._receiver.answers, "code")
        yield self._family(
            counter, "failed_steps", "Failed tries to close or submit windows", monitor.failed_steps
        )
        stalled = {monitor.stall.reason: 1} if monitor.stall else {}
        yield self._family(gauge, "stalled", "1 while something holds it up", stalled, "reason")
        committed = None if monitor.committed_micros is None else to_usd(monitor.committed_micros)
        yield self._family(gauge, "committed_today_usd", "Spent or reserved today", committed)
        states = Counter(window.state for window in windows)
        yield self._family(gauge, "windows", "The latest windows", states, "state")
        passed = {f"{w.start:%Y-%m-%dT%H:%M:%SZ}": w.policy_passed for w in windows}
        yield self._family(gauge, "window_policy_passed", _POLICY, passed, "window")
        skipped = windows[-1].skipped if windows else {}
        yield self._family(gauge, "skipped_traces", "In the latest window", skipped, "reason")
        latest = next((window for window in reversed(windows) if window.state == SEALED), None)
        for name, (about, measure) in _MEASURES.items():
            value = None if latest is None else measure(latest)
            yield self._family(gauge, name, f"{about}, of the latest sealed window", value)

    def _family(
        self,
        kind: type[CounterMetricFamily | GaugeMetricFamily],
        name: str,
        about: str,
        values: Mapping[Any, float | None] | float | None,
        *label: str,
    ) -> Metric:
        family = kind(_PREFIX + name, about, labels=["stream", *label])
        for key, value in values.items() if isinstance(values, Mapping) else [(None, values)]:
            if value is not None:
                family.add_metric([self._stream, *[str(key) for _ in label]], float(value))
        return family
