"""The figures that a process reports. Collected here, they are exported by whoever adds a sink."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

Labels = Mapping[str, str]


class Instrument(NamedTuple):
    name: str
    # A total only rises, a level also falls, and a gauge is read rather than recorded.
    kind: Literal["total", "level", "seconds", "gauge"]
    unit: str
    description: str


EPISODES = Instrument("dfah.episodes", "total", "{episode}", "Episodes played")
FAILURES = Instrument("dfah.episode.failures", "total", "{episode}", "Episodes that ended unusable")
ACTIVE_EPISODES = Instrument("dfah.episodes.active", "level", "{episode}", "Episodes under way")
SPEND = Instrument("dfah.spend", "total", "{USD}", "What episodes were charged")
EPISODE_DURATION = Instrument("gen_ai.invoke_agent.duration", "seconds", "s", "Episode latency")
TOOL_DURATION = Instrument("gen_ai.execute_tool.duration", "seconds", "s", "Tool call latency")
INPUT_TOKENS = Instrument("gen_ai.client.inference.usage.input_tokens", "total", "{token}", "Input")
OUTPUT_TOKENS = Instrument(
    "gen_ai.client.inference.usage.output_tokens", "total", "{token}", "Output"
)
RUN_BACKLOG = Instrument("dfah.run.backlog", "gauge", "{episode}", "Episodes still to be played")
RUN_OUTSTANDING = Instrument(
    "dfah.run.outstanding", "gauge", "{episode}", "Episodes queued or running"
)
RUN_FAILED = Instrument("dfah.run.failed", "gauge", "{episode}", "Unusable episodes, lost ones too")
RUN_SPEND = Instrument("dfah.run.spend", "gauge", "{USD}", "What the run has been charged")

ALL = (
    EPISODES,
    FAILURES,
    ACTIVE_EPISODES,
    SPEND,
    EPISODE_DURATION,
    TOOL_DURATION,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    RUN_BACKLOG,
    RUN_OUTSTANDING,
    RUN_FAILED,
    RUN_SPEND,
)
# From a quick tool to a long episode.
SECONDS_BUCKETS = tuple(0.01 * 2**step for step in range(17))

GaugeValue = tuple[Instrument, float, Labels]
# Each is told of every recorded value. With none, nothing is collected.
sinks: list[Callable[[Instrument, float, Labels], None]] = []
# Each gives the present value of some gauges. They are called from an exporter's thread.
sources: dict[str, Callable[[], Iterable[GaugeValue]]] = {}


def record(instrument: Instrument, value: float, labels: Labels) -> None:
    for sink in sinks:
        sink(instrument, value, labels)


def read(gauge: Instrument) -> Iterator[tuple[float, Labels]]:
    for source in list(sources.values()):
        yield from (
            (value, labels) for instrument, value, labels in source() if instrument is gauge
        )
