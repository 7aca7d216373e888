"""`current_episode`: what an agent's functions and tools may ask about their episode."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dfah_protocol.canonical import to_plain
from dfah_protocol.errors import AgentContractError
from dfah_protocol.recording import without_recording, without_truth
from dfah_protocol.records.suite import Case

# What goes before a key of the state in an agent file's placeholder.
STATE = "state."


@dataclass(slots=True)
class CurrentEpisode:
    """One replay of one case, as its agent, its tools and its hooks see it."""

    _case: Case = field(repr=False)
    replay_index: int
    # What the worker's set-up and then the episode's returned.
    state: dict[str, Any] = field(default_factory=dict, repr=False)
    _folder: Path | None = field(default=None, repr=False)

    @property
    def case_id(self) -> str:
        return self._case.case_id

    @property
    def metadata(self) -> Mapping[str, Any]:
        """A copy of the case's metadata, without the ground truth."""
        shown: dict[str, Any] = to_plain(without_truth(without_recording(self._case)).metadata)
        return shown

    @property
    def folder(self) -> Path:
        """An empty folder of this episode's own, which is deleted after its tear-down."""
        if self._folder is None:
            raise AgentContractError("only an agent with an episode hook has a folder")
        return self._folder


# Each episode is a task of its own, so the variable ends with it.
playing: ContextVar[CurrentEpisode | None] = ContextVar("dfah_episode", default=None)


def current_episode() -> CurrentEpisode | None:
    """The episode that the caller is part of. None outside a replay, as in production."""
    return playing.get()


def as_variables(state: Mapping[str, Any]) -> dict[str, str]:
    """The part of a state that another process can be given: its text, numbers and paths."""
    kinds = (str, int, float, Path)
    return {name: str(value) for name, value in state.items() if isinstance(value, kinds)}


def state_variables() -> dict[str, str]:
    episode = playing.get()
    return as_variables(episode.state) if episode else {}


def state_placeholders() -> dict[str, str]:
    return {f"{STATE}{name}": value for name, value in state_variables().items()}


def lacking_state(placeholder: str) -> str:
    return f"it needs ${{{placeholder}}}, which no set-up hook gave as text, a number or a path"
