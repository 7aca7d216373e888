"""How a Python function continues a conversation: by parameters that are filled by name."""

import inspect
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from dfah_protocol.agent_kinds import Abilities
from dfah_worker.agents.conversation import Conversation
from dfah_worker.agents.interface import RunContext

_HISTORY, _ID = "history", "conversation_id"
REMEDY = (
    f"give its function a parameter `{_HISTORY}`, for the earlier messages. For turns alone, "
    f"`{_ID}` will do if the agent keeps a memory under that id"
)


class ConversationParameters:
    """Those that a function has after the `positional` ones that it is always given."""

    def __init__(self, function: Callable[..., Any], positional: int) -> None:
        try:
            later = list(inspect.signature(function).parameters.values())[positional:]
        except (TypeError, ValueError):
            later = []
        self._is_required = {
            each.name: each.default is each.empty
            for each in later
            if each.name in (_HISTORY, _ID)
            and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        }

    def added_to(self, abilities: Abilities) -> Abilities:
        names = self._is_required
        return replace(abilities, takes_history=_HISTORY in names, keeps_conversation=_ID in names)

    def keywords(self, context: RunContext) -> dict[str, Any]:
        """Outside a conversation, a parameter that has a default keeps it."""
        if not self._is_required:
            return {}
        conversation = context._conversation or Conversation(context.idempotency_key[:32])
        return {
            name: conversation.history if name == _HISTORY else conversation.id
            for name, is_required in self._is_required.items()
            if is_required or context._conversation is not None
        }
