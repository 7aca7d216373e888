"""The table: each way of running and instrumenting a framework, and what its spans leave out."""

from dataclasses import dataclass

from conformance.conversation import HOSTED, ORDINARY, SEARCHES


@dataclass(frozen=True)
class Setup:
    # It names the file in agents/ and the pinned packages in pins/.
    framework: str
    # In that file: a function of the model's URL and of whether to stream, which gives the agent.
    factory: str = "make_agent"
    episodes: tuple[str, ...] = ORDINARY
    # The findings that the spans force on us, which the manual lists. Any other is a fault.
    limits: tuple[str, ...] = ()


_NO_REASONING = ("reasoning_tokens unseen",)
_NO_DETAILS = ("cached_input_tokens unseen", *_NO_REASONING)
_NO_CONTENT = ("path unavailable", "input unavailable", "output unavailable")
_UNSTREAMED = ("full", "skipped_call", "no_calls")

SETUPS = {
    "pydantic_ai": Setup("pydantic_ai"),
    "pydantic_ai_hosted": Setup("pydantic_ai", "with_hosted_tools", HOSTED),
    "langgraph": Setup("langgraph"),
    "langgraph_hosted": Setup("langgraph", "with_hosted_tools", HOSTED),
    "langgraph_interrupt": Setup("langgraph", "with_approval", ("one_call",), ("several traces",)),
    "openai_agents": Setup("openai_agents"),
    "openai_agents_hosted": Setup("openai_agents", "with_hosted_tools", HOSTED),
    "google_adk": Setup("google_adk", "with_content"),
    "google_adk_no_content": Setup("google_adk", limits=_NO_CONTENT),
    "google_adk_openinference": Setup("google_adk", "with_openinference"),
    "google_genai": Setup("google_genai"),
    "google_genai_automatic": Setup(
        "google_genai", "with_automatic_calls", _UNSTREAMED, ("tokens unavailable",)
    ),
    "anthropic": Setup("anthropic"),
    "anthropic_hosted": Setup("anthropic", "with_search", SEARCHES),
    "anthropic_openllmetry_hosted": Setup(
        "anthropic", "with_search_and_openllmetry", SEARCHES, ("path unavailable",)
    ),
    # When it streams, this instrumentation counts one output token too many for each request.
    "anthropic_openllmetry": Setup(
        "anthropic", "with_openllmetry", ORDINARY, ("failure unseen", "output_tokens wrong")
    ),
    "strands": Setup("strands", limits=_NO_REASONING),
    "strands_latest": Setup("strands", "with_latest_conventions", limits=_NO_REASONING),
    "smolagents": Setup("smolagents", limits=_NO_DETAILS),
    "smolagents_code": Setup("smolagents", "with_code", limits=_NO_DETAILS),
    "litellm": Setup("litellm", limits=("failure unseen",)),
    "agent_framework": Setup("agent_framework"),
    "agent_framework_hosted": Setup(
        "agent_framework", "with_hosted_tools", HOSTED, ("path unavailable",)
    ),
    "vercel_ai": Setup("vercel_ai", limits=_NO_REASONING),
    "vercel_ai_legacy": Setup("vercel_ai", "with_legacy_spans"),
}
