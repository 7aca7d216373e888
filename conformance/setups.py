"""The table: each way of running and instrumenting a framework, and what its spans leave out."""

from dataclasses import dataclass, field

from conformance.conversation import HOSTED, ORDINARY


@dataclass(frozen=True)
class Setup:
    # It names the file in agents/ and the pinned packages in pins/.
    framework: str
    # In that file: a function of the model's URL and of whether to stream, which gives the agent.
    factory: str = "make_agent"
    episodes: tuple[str, ...] = ORDINARY
    # The findings that are the instrumentation's doing, by episode. Any other is a fault.
    limits: dict[str, set[str]] = field(default_factory=dict)


SETUPS = {
    "pydantic_ai": Setup("pydantic_ai"),
    "pydantic_ai_hosted": Setup("pydantic_ai", "with_hosted_tools", HOSTED),
    "langgraph": Setup("langgraph"),
    "langgraph_hosted": Setup("langgraph", "with_hosted_tools", HOSTED),
    "langgraph_interrupt": Setup("langgraph", "with_approval", ("one_call",)),
    "openai_agents": Setup("openai_agents"),
    "openai_agents_hosted": Setup("openai_agents", "with_hosted_tools", HOSTED),
    "google_adk": Setup("google_adk"),
    "google_adk_openinference": Setup("google_adk", "with_openinference"),
    "google_genai": Setup("google_genai"),
    "google_genai_automatic": Setup(
        "google_genai", "with_automatic_calls", ("full", "skipped_call", "no_calls")
    ),
    "anthropic": Setup("anthropic"),
    "anthropic_openllmetry": Setup("anthropic", "with_openllmetry"),
    "strands": Setup("strands"),
    "strands_latest": Setup("strands", "with_latest_conventions"),
    "smolagents": Setup("smolagents"),
    "litellm": Setup("litellm"),
    "agent_framework": Setup("agent_framework"),
    "vercel_ai": Setup("vercel_ai"),
    "vercel_ai_legacy": Setup("vercel_ai", "with_legacy_spans"),
}
