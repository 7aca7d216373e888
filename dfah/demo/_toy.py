"""The smallest agent: one tool, two cases, and always the same path."""

from dfah.suite import Suite
from dfah_protocol.errors import AgentContractError
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.records.manifest import WireRequest
from dfah_protocol.records.suite import Case, ToolSpec
from dfah_worker.agents.adapter.functions import CallableAgent, agent
from dfah_worker.agents.interface import RunContext
from dfah_worker.agents.manifests import build_manifest
from dfah_worker.tools.registry import ToolRegistry

# Not a hash of this file, whose imports change between releases: an open run must outlive that.
# Replace it with any change to what the agent does.
_IMPLEMENTATION = "882bae5513a3b686f2ddbb8920b784a694b51433611d479b11bf03d9f3e780a2"

_PARAMETERS = {"temperature": 0.0, "top_p": 1.0, "seed": 42}


def make_toy_agent() -> tuple[CallableAgent, Suite, ToolRegistry, dict[str, int], dict[str, int]]:
    """A fresh agent, with its suite, its tools, and counters of agent calls and tool calls."""
    agent_calls, tool_calls = {"count": 0}, {"count": 0}
    spec = ToolSpec(
        name="read_risk_tier",
        input_schema={
            "type": "object",
            "properties": {"risk_tier": {"type": "string"}},
            "required": ["risk_tier"],
            "additionalProperties": False,
        },
    )
    suite = Suite(
        suite_id="toy-risk",
        suite_version="1.0.0",
        decisions=("escalate", "dismiss"),
        cases=(
            Case(case_id="RISK-001", artifact_case_id="CASE-001", input={"risk_tier": "high"}),
            Case(case_id="RISK-002", artifact_case_id="CASE-002", input={"risk_tier": "low"}),
        ),
        tools=(spec,),
        description="Two cases that are decided by their risk tier.",
    )
    tools = ToolRegistry()

    @tools.tool(spec)
    async def read_risk_tier(risk_tier: str) -> str:
        tool_calls["count"] += 1
        return risk_tier

    manifest = build_manifest(
        suite,
        provider="toy",
        model="deterministic-policy-v1",
        adapter="dfah.demo",
        adapter_version="1.0.0",
        request_parameters=_PARAMETERS,
        implementation_hash=_IMPLEMENTATION,
    )

    @agent(manifest=manifest, tools=tools, suite=suite)
    async def toy_agent(case: Case, context: RunContext) -> AgentResult:
        if context.tools is None:
            raise AgentContractError("the toy agent needs its tools")
        agent_calls["count"] += 1
        tier = await context.tools.call("read_risk_tier", risk_tier=case.input["risk_tier"])
        return AgentResult(
            output_text=f"DECISION: {'ESCALATE' if tier == 'high' else 'DISMISS'}",
            trajectory=context.tools.trajectory(),
            wire_request=WireRequest.from_payload(
                provider=manifest.provider,
                model=manifest.model,
                payload={"model": manifest.model, "input": case.input, **_PARAMETERS},
                parameters=_PARAMETERS,
                adapter=manifest.adapter,
                adapter_version=manifest.adapter_version,
            ),
        )

    return toy_agent, suite, tools, agent_calls, tool_calls
