"""What a worker needs to know to play one attempt."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from dfah_protocol.agent_kinds import Abilities
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.plan import Attempt, Design, Price
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, ToolSpec
from dfah_worker.agents.served import ServedAgent
from dfah_worker.state.current import CurrentEpisode


@dataclass(frozen=True)
class RunSetup:
    """What all episodes of one run share."""

    run_name: str
    run_id: str
    manifest: Manifest
    design: Design
    served: ServedAgent
    tool_specs: Mapping[str, ToolSpec]
    price: Price | None = None
    judge_price: Price | None = None

    @cached_property
    def abilities(self) -> Abilities:
        return self.served.agent.abilities


@dataclass(slots=True)
class Job:
    setup: RunSetup
    case: Case
    attempt: Attempt
    reservation_micros: int
    traceparent: str | None = None
    # Only for an agent with state to set up.
    episode: CurrentEpisode | None = None

    @property
    def replay_index(self) -> int:
        return self.attempt.episode % self.setup.design.replays


Finish = Callable[[Job, Outcome], None]


class Runner(Protocol):
    """Plays claimed attempts, many at a time."""

    def start(self, job: Job, finish: Finish) -> None:
        """Call the agent once, and then `finish` once, by the timeout at the latest."""

    def abort(self) -> None:
        """Abandon what is still running. `finish` is not called for it."""
