"""An adapter that ends episodes in every way, with another value in every stored field."""

import hashlib
import os
from pathlib import Path

from calls import pay

import dfah

PARAMETERS = {"temperature": 0.5, "top_p": 0.9, "seed": 11}
WHO = {
    "provider": "local",
    "model": "varied",
    "adapter": "golden",
    "adapter_version": "4.5.6",
    "endpoint": "https://model.invalid/v1",
}
NAMES = [
    "steady",
    "reordered",
    "flips",
    "stumbles",
    "no_tools",
    "unpriced",
    "limited",
    "refused",
    "broken",
]
suite = dfah.Suite(
    suite_id="varied",
    suite_version="2.0.1",
    decisions=("escalate", "dismiss"),
    tools=[dfah.ToolSpec(name=name, input_schema={"type": "object"}) for name in ("look", "list")],
    cases=[
        dfah.Case(
            case_id=name,
            task=("first", "second")[number % 2],
            input={"number": number},
            metadata={"expected": "escalate", "expected_tools": ["look"]},
        )
        for number, name in enumerate(NAMES)
    ],
)
manifest = dfah.build_manifest(
    suite,
    request_parameters=PARAMETERS,
    implementation_hash=hashlib.sha256(Path(__file__).read_bytes()).hexdigest(),
    git_sha="1234567890" * 4,
    **WHO,
)


class AuthenticationError(Exception):
    status_code = 403


def call(name, number, execution="executed", result="observed_nonempty", **arguments):
    digest = hashlib.sha256(f"{name} {arguments}".encode()).hexdigest()
    return dfah.ToolCall(
        name=name,
        arguments={**arguments, "request_id": number},
        call_id=f"call-{name}-{execution}-{number}",
        output_hash=digest if execution == "executed" else None,
        execution_state=execution,
        result_state=result,
        latency_ms=number + len(name) / 8,
    )


@dfah.agent(manifest=manifest, suite=suite)
async def agent(case, context):
    name, replay = case.case_id, context.replay_index
    pay(name, replay)
    is_first = Path(os.environ["CALL_LOG"]).read_text().count(f"{name} {replay}") == 1
    number = 10 * case.input["number"] + replay + 1
    calls = [call("look", number, who="Zoë"), call("list", number, result="observed_empty", page=2)]
    text = "DECISION: escalate"
    match name, replay:
        case "reordered", 1:
            calls.reverse()
        case "flips", 2:
            calls, text = [call("look", number, who="Ann")], "DECISION: dismiss"
        case "stumbles", _:
            calls.append(call("look", number, "error", "malformed", who="nobody"))
            calls.append(call("list", number, "rejected", "unavailable", page=-1))
        case "no_tools", _:
            calls = []
        case "limited", 0 if is_first:
            raise dfah.ProviderUnavailableError(retry_after_s=0.25, rate_limited=True)
        case "limited", 2 if is_first:
            raise dfah.ProviderUnavailableError(retry_after_s=0.125)
        case "refused", 0:
            raise AuthenticationError
        case "refused", 1:
            raise TimeoutError
        case "refused", 2:
            raise KeyError("a bug")
        case "broken", 0:
            text = "It is hard to say."
        case "broken", 1:
            raise dfah.ToolExecutionError("the tool is down")
        case "broken", 2:
            calls = [call("undeclared", number)]
    return dfah.AgentResult(
        output_text=text,
        trajectory=dfah.Trajectory(
            state="observed_nonempty" if calls else "observed_empty", tool_calls=calls
        ),
        wire_request=dfah.WireRequest.from_payload(
            payload={"input": case.input, **PARAMETERS}, parameters=PARAMETERS, **WHO
        ),
        usage=dfah.Usage(
            input_tokens=4000 + number,
            output_tokens=3000 + number,
            cached_input_tokens=2000 + number,
            reasoning_tokens=1000 + number,
            provider_usage={"model_calls": 2 + replay, "time_to_first_token_ms": 500 + number},
        ),
        cost_usd=None if name == "unpriced" else number / 10_000,
    )
