"""What a worker needs to know to play one attempt."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from dfah_protocol.outcome import Outcome
from dfah_protocol.plan import Attempt, Design
from dfah_protocol.price import Price
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, Suite, ToolSpec
from dfah_worker.agents import Agent
from dfah_worker.tools import ToolRegistry


@dataclass(frozen=True)
class ServedAgent:
    """An agent that a worker was started with, its tools, and the suites it holds."""

    agent: Agent
    tools: ToolRegistry | None
    suites: tuple[Suite, ...]

    @classmethod
    def of(
        cls, agent: Agent, *, tools: ToolRegistry | None = None, suite: Suite | None = None
    ) -> "ServedAgent":
        tools = tools or getattr(agent, "tools", None)
        if tools is not None:
            tools.freeze()
        held = (suite, getattr(agent, "suite", None))
        return cls(agent, tools, tuple(each for each in held if isinstance(each, Suite)))


@dataclass(frozen=True)
class Stage:
    """What all episodes of one run share."""

    run_name: str
    run_id: str
    manifest: Manifest
    design: Design
    served: ServedAgent
    tool_specs: Mapping[str, ToolSpec]
    price: Price | None = None


@dataclass(slots=True)
class Job:
    stage: Stage
    case: Case
    attempt: Attempt
    reservation_micros: int
    traceparent: str | None = None

    @property
    def replay_index(self) -> int:
        return self.attempt.episode % self.stage.design.replays


Finish = Callable[[Job, Outcome], None]


class Runner(Protocol):
    """Plays claimed attempts, many at a time."""

    def start(self, job: Job, finish: Finish) -> None:
        """Call the agent once, and then `finish` once, by the timeout at the latest."""

    def abort(self) -> None:
        """Abandon what is still running. `finish` is not called for it."""
