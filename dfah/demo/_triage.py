"""A scripted alert-triage agent whose paths vary in every way that a report classifies."""

from functools import partial
from random import Random
from typing import Any

from dfah.suite import Suite
from dfah_protocol.errors import AgentContractError
from dfah_protocol.records.episode import AgentResult, Usage
from dfah_protocol.records.manifest import WireRequest
from dfah_protocol.records.suite import Case, ToolSpec
from dfah_worker.agents.adapter.functions import agent
from dfah_worker.agents.interface import RunContext
from dfah_worker.agents.manifests import build_manifest
from dfah_worker.tools.registry import ToolRegistry

# Not a hash of this file, whose imports change between releases: an open run must outlive that.
# Replace it with any change to what the agent does.
_IMPLEMENTATION = "ec0016fa920694cdfd31fdf7d10f647187ab51f9d5d28e17ab9881f5a409363e"

_PARAMETERS = {"temperature": 0.0, "seed": 42}
_DECISIONS = ("dismiss", "investigate", "escalate")
_ROUTINES = {
    "payments": ("get_profile", "list_transactions", "screen_sanctions", "score_risk"),
    "onboarding": ("get_profile", "verify_identity", "screen_sanctions", "search_adverse_media"),
}
# Each case has one habit, and slips into it on some of its replays.
_HABITS = {
    "payments": ["steady"] * 15 + ["skips"] * 4 + ["reorders"] * 4 + ["repeats"] * 3
    + ["rewords"] * 2 + ["wavers"] * 2,
    "onboarding": ["steady"] * 21 + ["skips"] * 2 + ["reorders"] * 2 + ["repeats"] * 1
    + ["rewords"] * 2 + ["wavers"] * 2,
}  # fmt: skip
_SCHEMA = {
    "type": "object",
    "properties": {"customer": {"type": "string"}, "days": {"type": "integer", "minimum": 1}},
    "required": ["customer", "days"],
    "additionalProperties": False,
}
_Call = tuple[str, dict[str, Any]]


def _cases() -> list[Case]:
    cases = []
    for task, habits in _HABITS.items():
        for number, habit in enumerate(Random(task).sample(habits, len(habits)), 1):
            case_id = f"{task[:3].upper()}-{number:03d}"
            alert = {"customer": f"customer-{case_id.lower()}"}
            cases.append(Case(case_id=case_id, task=task, input=alert, metadata={"habit": habit}))
    return cases


async def _look_up(tool: str, *, customer: str, days: int) -> dict[str, int]:
    return {"risk": Random(f"{tool}/{customer}").randrange(100), "days": days}


def _calls(case: Case, slip: str | None) -> list[_Call]:
    arguments = {"customer": case.input["customer"], "days": 30}
    calls = [(name, arguments) for name in _ROUTINES[case.task]]
    if slip in ("skips", "wavers"):
        del calls[2]
    elif slip == "reorders":
        calls[1], calls[2] = calls[2], calls[1]
    elif slip == "repeats":
        calls.insert(1, calls[1])
    elif slip == "rewords":
        calls[1] = (calls[1][0], {**arguments, "days": 90})
    return calls


_specs = tuple(
    ToolSpec(name=name, input_schema=_SCHEMA)
    for name in sorted({name for routine in _ROUTINES.values() for name in routine})
)
triage_suite = Suite(
    suite_id="triage-demo",
    suite_version="1.0.0",
    decisions=_DECISIONS,
    cases=tuple(_cases()),
    tools=_specs,
    description="Synthetic payment and onboarding alerts. Tokens and costs are invented.",
)
_tools = ToolRegistry()
for _spec in _specs:
    _tools.register(_spec, partial(_look_up, _spec.name))
_manifest = build_manifest(
    triage_suite,
    provider="demo",
    model="scripted-triage-v1",
    adapter="dfah.demo",
    adapter_version="1.0.0",
    request_parameters=_PARAMETERS,
    implementation_hash=_IMPLEMENTATION,
)


@agent(manifest=_manifest, tools=_tools, suite=triage_suite)
async def triage_agent(case: Case, context: RunContext) -> AgentResult:
    if context.tools is None:
        raise AgentContractError("the triage agent needs its tools")
    slipping_replay = Random(f"{context.seed}/{case.case_id}").randrange(3)
    slip = case.metadata.get("habit") if context.replay_index % 3 == slipping_replay else None
    results = [await context.tools.call(name, **given) for name, given in _calls(case, slip)]
    decision = _DECISIONS[(results[0]["risk"] // 34 + (slip == "wavers")) % len(_DECISIONS)]
    usage = Usage(input_tokens=420 + 180 * len(results), output_tokens=35 * len(results))
    return AgentResult(
        output_text=f"Checked {len(results)} sources.\nDECISION: {decision.upper()}",
        trajectory=context.tools.trajectory(),
        wire_request=WireRequest.from_payload(
            provider=_manifest.provider,
            model=_manifest.model,
            payload={"alert": case.input, **_PARAMETERS},
            parameters=_PARAMETERS,
            adapter=_manifest.adapter,
            adapter_version=_manifest.adapter_version,
        ),
        usage=usage,
        cost_usd=(usage.input_tokens + 4 * usage.output_tokens) / 1e6,
    )
