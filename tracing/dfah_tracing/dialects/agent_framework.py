"""What Microsoft Agent Framework adds to the GenAI conventions."""

from dfah_tracing.dialect import Dialect
from dfah_tracing.spans import Span


class AgentFramework(Dialect):
    def lists_hosted_calls(self, span: Span) -> bool:
        return span.scope == "agent_framework"
