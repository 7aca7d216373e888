"""An adapter with a tool registry. Its third replay of a case adds a call."""

import asyncio
import hashlib
import os
from pathlib import Path

from calls import pay

import dfah

PARAMETERS = {"temperature": 0.25, "top_p": 0.75, "seed": 7}
suite = dfah.Suite.load(Path(__file__).with_name("suite.yaml"))


class AuthenticationError(Exception):
    status_code = 401


def make_agent(checks=1):
    who = {"provider": "local", "model": f"rules-{checks}", "adapter": "golden"}
    tools = dfah.ToolRegistry()
    tools.register(suite.tools[0], lambda name: {"match": "Listed" in name})
    tools.register(suite.tools[1], lambda name: {"years": len(name)})
    manifest = dfah.build_manifest(
        suite,
        request_parameters=PARAMETERS,
        implementation_hash=hashlib.sha256(Path(__file__).read_bytes()).hexdigest(),
        **who,
    )

    @dfah.agent(manifest=manifest, tools=tools, suite=suite)
    async def agent(case, context):
        await asyncio.to_thread(pay, who["model"], case.input, context.replay_index)
        if "WRONG_KEY" in os.environ:
            raise AuthenticationError
        found = await context.tools.call("screen", name=case.input)
        if checks > 1 or context.replay_index == 2:
            await context.tools.call("history", name=case.input)
        payload = {"input": case.input, **PARAMETERS}
        return dfah.AgentResult(
            output_text=f"DECISION: {'escalate' if found['match'] else 'dismiss'}",
            trajectory=context.tools.trajectory(),
            wire_request=dfah.WireRequest.from_payload(
                payload=payload, parameters=PARAMETERS, **who
            ),
            usage=dfah.Usage(
                input_tokens=100 * checks,
                output_tokens=20,
                provider_usage={"model_calls": checks + 1, "time_to_first_token_ms": 40 * checks},
            ),
            cost_usd=0.01,
        )

    return agent


agent = make_agent()


def brevity(answer):
    return len(answer.text)
