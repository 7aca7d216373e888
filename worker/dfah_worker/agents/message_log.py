"""Collects an episode's messages for its transcript."""

from collections.abc import Callable, Iterable
from typing import Any

from dfah_protocol.canonical import to_plain
from dfah_tracing.model_turns import ModelTurn, joined


class MessageLog:
    """It asks its sources when the episode has ended, so one that times out loses nothing."""

    def __init__(self) -> None:
        self._sources: list[Callable[[], Iterable[ModelTurn]]] = []

    def follow(self, source: Callable[[], Iterable[ModelTurn]]) -> None:
        self._sources.append(source)

    def follow_list(self, messages: list[Any]) -> None:
        self.follow(lambda: [ModelTurn(to_plain(messages))])

    def messages(self) -> list[Any] | None:
        """None if the agent showed none."""
        return to_plain(joined(turn for source in self._sources for turn in source())) or None
