"""What a program's agent file says."""

from collections.abc import Mapping
from typing import Literal

from dfah_protocol.records.base import Text
from dfah_worker.agents.settings import VARIABLE_NAME, ModelSettings
from dfah_worker.commands import split_command
from dfah_worker.state.current import STATE
from dfah_worker.templates import names_in, partly_filled

# What `command` and `env` may name as ${placeholders}, beside the state and the variables of `env`.
MODEL, CONVERSATION_ID = "model", "conversation_id"

_SHELL_SYNTAX = frozenset({"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"})


class ProgramSettings(ModelSettings, frozen=True, kw_only=True):
    command: str | tuple[str, ...]
    # More files, folders and patterns for the build to cover.
    files: tuple[Text, ...] = ()
    env: dict[str, str] = {}
    stdin: Literal["input", "messages"] = "input"

    def __post_init__(self) -> None:
        super().__post_init__()
        words = self.words
        if not words or not words[0].strip():
            raise ValueError("command is empty; write one such as [node, agent.js]")
        if _SHELL_SYNTAX & set(words) or VARIABLE_NAME.fullmatch(words[0].rpartition("=")[0]):
            raise ValueError(
                "command is not run by a shell; put variables under env, or write [sh, -c, '...']"
            )
        if any("\0" in text for text in (*words, *self.env.values())):
            raise ValueError("command and env cannot hold a NUL character")
        if not all(map(VARIABLE_NAME.fullmatch, self.env)):
            raise ValueError("env takes the names of variables, each with its value")

    @property
    def words(self) -> tuple[str, ...]:
        return split_command(self.command) if isinstance(self.command, str) else self.command

    def command_with(self, placeholders: Mapping[str, str]) -> list[str]:
        """Any other ${name} stays, since it may be a shell's."""
        return [partly_filled(word, placeholders) for word in self.words]

    @property
    def _named(self) -> set[str]:
        return set(names_in([*self.words, self.env]))

    @property
    def named_state(self) -> set[str]:
        return {name for name in self._named if name.startswith(STATE)}

    @property
    def base_url(self) -> str:
        return super().base_url.removesuffix("/responses").removesuffix("/messages")

    @property
    def names_conversation(self) -> bool:
        return CONVERSATION_ID in self._named
