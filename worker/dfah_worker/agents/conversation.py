"""What the turns of one episode share."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dfah_protocol.canonical import to_plain
from dfah_protocol.conversations import as_text


class PlayedTurn(NamedTuple):
    message: Any
    answer: str
    # The number of tool calls that the episode had made when this turn ended.
    calls_so_far: int


@dataclass(slots=True)
class Conversation:
    # The same in every turn and new for each attempt, so it can name a session or a thread.
    id: str
    turns: int = 1
    fixed_history: tuple[Any, ...] = ()
    # The turn that is being played, counted from 1.
    turn: int = 1
    played: list[PlayedTurn] = field(default_factory=list)
    # What the played turns are known to have cost.
    spent_usd: float = 0.0
    # For a kind of agent, to keep what it needs from one turn to the next.
    state: dict[str, Any] = field(default_factory=dict)

    @property
    def history(self) -> list[dict[str, Any]]:
        """The messages before this turn's, as a new list in the shape of Chat Completions."""
        messages: list[dict[str, Any]] = to_plain(self.fixed_history)
        for message, answer, _ in self.played:
            messages.append({"role": "user", "content": as_text(message)})
            messages.append({"role": "assistant", "content": answer})
        return messages

    @property
    def is_last(self) -> bool:
        return self.turn == self.turns
