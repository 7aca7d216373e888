"""The result of an agent whose model loop we run ourselves, so that we know more about it."""

from typing import Literal

from dfah_protocol.records.base import Json
from dfah_protocol.records.episode import AgentResult

CutShort = Literal["turn_limit", "token_limit"]


class Conversation(AgentResult, frozen=True, kw_only=True):
    # Why the model gave no complete answer. Raising instead would lose the tokens it was paid for.
    cut_short: CutShort | None = None
    # Kept only in a transcript, and never in the evidence.
    messages: Json = ()
