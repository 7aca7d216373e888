"""What a program's agent file says."""

import re
import shlex
from collections.abc import Mapping
from typing import Literal

from dfah_protocol.records.base import Text
from dfah_worker.agents.settings import VARIABLE_NAME, ModelSettings
from dfah_worker.state.current import STATE
from dfah_worker.templates import names_in

# What `command` and `env` may name as ${placeholders}, beside the state and the variables of `env`.
MODEL, CONVERSATION_ID = "model", "conversation_id"
_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")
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
        if not isinstance(self.command, str):
            return self.command
        try:
            return tuple(shlex.split(self.command))
        except ValueError:
            raise ValueError("command has an unclosed quote; write it as a list") from None

    def command_with(self, placeholders: Mapping[str, str]) -> list[str]:
        """Any other ${name} stays, since it may be a shell's."""
        return [
            _PLACEHOLDER.sub(lambda found: placeholders.get(found[1], found[0]), word)
            for word in self.words
        ]

    @property
    def named_state(self) -> set[str]:
        in_command = (name for word in self.words for name in _PLACEHOLDER.findall(word))
        return {name for name in (*in_command, *names_in(self.env)) if name.startswith(STATE)}

    @property
    def base_url(self) -> str:
        return super().base_url.removesuffix("/responses").removesuffix("/messages")

    @property
    def names_conversation(self) -> bool:
        is_in_command = self.command_with({CONVERSATION_ID: ""}) != list(self.words)
        return is_in_command or CONVERSATION_ID in names_in(self.env)
