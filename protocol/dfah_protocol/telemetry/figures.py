"""The figures that a process reports. Collected here, they are exported by whoever adds a sink."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

Labels = Mapping[str, str]


class Figure(NamedTuple):
    name: str
    # A total only rises, a level also falls, and a gauge is read rather than recorded.
    kind: Literal["total", "level", "seconds", "gauge"]
    unit: str
    description: str


EPISODES = Figure("dfah.episodes", "total", "{episode}", "Episodes played")
FAILURES = Figure("dfah.episode.failures", "total", "{episode}", "Episodes that ended unusable")
ACTIVE_EPISODES = Figure("dfah.episodes.active", "level", "{episode}", "Episodes under way")
SPEND = Figure("dfah.spend", "total", "{USD}", "What episodes were charged")
EPISODE_DURATION = Figure("gen_ai.invoke_agent.duration", "seconds", "s", "Episode latency")
TOOL_DURATION = Figure("gen_ai.execute_tool.duration", "seconds", "s", "Tool call latency")
INPUT_TOKENS = Figure("gen_ai.client.inference.usage.input_tokens", "total", "{token}", "Input")
OUTPUT_TOKENS = Figure("gen_ai.client.inference.usage.output_tokens", "total", "{token}", "Output")
RUN_BACKLOG = Figure("dfah.run.backlog", "gauge", "{episode}", "Episodes still to be played")
RUN_OUTSTANDING = Figure("dfah.run.outstanding", "gauge", "{episode}", "Episodes queued or running")
RUN_FAILED = Figure("dfah.run.failed", "gauge", "{episode}", "Unusable episodes, lost ones too")
RUN_SPEND = Figure("dfah.run.spend", "gauge", "{USD}", "What the run has been charged")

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

Reading = tuple[Figure, float, Labels]
# Each is told of every recorded value. With none, nothing is collected.
sinks: list[Callable[[Figure, float, Labels], None]] = []
# Each gives the present value of some gauges. They are called from an exporter's thread.
sources: dict[str, Callable[[], Iterable[Reading]]] = {}


def record(figure: Figure, value: float, labels: Labels) -> None:
    for sink in sinks:
        sink(figure, value, labels)


def read(gauge: Figure) -> Iterator[tuple[float, Labels]]:
    for source in list(sources.values()):
        yield from ((value, labels) for figure, value, labels in source() if figure is gauge)
