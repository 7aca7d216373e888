"""Refuses conversations that an agent could not play, before anything is paid for."""

from dfah_protocol.agent_description import AgentDescription
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records.suite import Suite, is_conversation


def require_playable(agent: AgentDescription, suite: Suite) -> None:
    for case in filter(is_conversation, suite.cases):
        if refusal := agent.abilities.cannot_play(len(case.turns), bool(case.history)):
            raise ConfigurationError(
                f"case {case.effective_case_id!r} is a conversation, and the agent "
                f"{agent.name or agent.manifest.adapter} {refusal}; {agent.conversation_remedy}"
            )
