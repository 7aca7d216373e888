"""All that is needed to prepare a run of an agent. It holds no code, so it can be sent as JSON."""

from msgspec import Struct

from dfah_protocol.agent_kinds import Abilities
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import ToolSpec


class AgentDescription(Struct, frozen=True, kw_only=True):
    manifest: Manifest
    abilities: Abilities
    # The tools that we run for it. None if it runs its own.
    tools: tuple[ToolSpec, ...] | None = None
    # Of the suite that it is bound to, if any.
    suite_tools: tuple[ToolSpec, ...] = ()
    suite_hash: str | None = None
    # Those of its own tools that can be answered from a recording.
    recorded_tools: frozenset[str] = frozenset()
    # If it is an MCP client, any tool but these may be a server's, which needs no mark.
    local_functions: frozenset[str] | None = None
    # For a refusal: what to call it, and how to let it continue a conversation.
    name: str = ""
    conversation_remedy: str = ""
    # How long its hooks may take around an episode.
    hooks_s: float = 0.0
