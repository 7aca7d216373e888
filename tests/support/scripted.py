"""Agents for tests: `make_agent` in this process, and AGENT for real processes.

AGENT is set up by SCRIPT_* variables, and appends each call to SCRIPT_CALL_LOG before anything
else. That log, not the runner's own records, shows what was dispatched.
"""

import asyncio
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import dfah

AGENT = "support.scripted:agent"
LOOKUP = dfah.ToolSpec(name="lookup", input_schema={"type": "object"})
SCREEN = dfah.ToolSpec(name="screen", input_schema={"type": "object"})
PARAMETERS = {"temperature": 0.0}


class Call(NamedTuple):
    case_id: str
    replay: int
    idempotency_key: str
    pid: int


def read_calls(path):
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return [Call(c, int(r), key, int(pid)) for c, r, key, pid in map(str.split, lines)]


def log_call(context):
    if path := os.environ.get("SCRIPT_CALL_LOG"):
        with open(path, "a") as log:
            log.write(
                f"{context.case_id} {context.replay_index} {context.idempotency_key} "
                f"{os.getpid()}\n"
            )


def make_suite(cases=2):
    return dfah.Suite(
        suite_id="scripted",
        suite_version="1.0.0",
        decisions=("yes", "no"),
        cases=[dfah.Case(case_id=f"c{n:04d}", input={"secret_input": n}) for n in range(cases)],
        tools=(LOOKUP, SCREEN),
    )


def answer(case, context, decision="yes", *, cost_usd=0.0, model="m"):
    return dfah.AgentResult(
        output_text=f"DECISION: {decision}",
        trajectory=context.tools.trajectory(),
        cost_usd=cost_usd,
        wire_request=dfah.WireRequest.from_payload(
            provider="test",
            model=model,
            adapter="scripted",
            payload={"case": case.case_id, **PARAMETERS},
            parameters=PARAMETERS,
        ),
    )


async def _echo(**arguments):
    return arguments


def manifest_of(suite, model="m", **fields):
    """The one that the requests of `answer` keep to."""
    return dfah.build_manifest(
        suite,
        provider="test",
        model=model,
        adapter="scripted",
        request_parameters=PARAMETERS,
        git_sha="0" * 40,
        **fields,
    )


def make_agent(function, *, cases=2, lookup=_echo, screen=_echo, model="m"):
    """An agent from `function(case, context)`, which usually ends in `answer(case, context)`."""
    suite, tools = make_suite(cases), dfah.ToolRegistry()
    tools.register(LOOKUP, lookup)
    tools.register(SCREEN, screen)
    manifest = manifest_of(suite, model)
    return dfah.agent(function, manifest=manifest, tools=tools, suite=suite)


@cache
def agent_from_environment():
    setting = os.environ.get
    model = setting("SCRIPT_MODEL", "m")

    async def play(case, context):
        log_call(context)
        # Calls past the first SCRIPT_FREE_CALLS wait for as long as the SCRIPT_HOLD file exists.
        if hold := setting("SCRIPT_HOLD"):
            keys = [call.idempotency_key for call in read_calls(setting("SCRIPT_CALL_LOG"))]
            is_free = keys.index(context.idempotency_key) < int(setting("SCRIPT_FREE_CALLS", "0"))
            while not is_free and os.path.exists(hold):
                await asyncio.sleep(0.02)
        await asyncio.sleep(float(setting("SCRIPT_SLEEP_S", "0")))
        await context.tools.call("lookup", id=case.case_id)
        return answer(case, context, cost_usd=float(setting("SCRIPT_COST_USD", "0")), model=model)

    return make_agent(play, cases=int(setting("SCRIPT_CASES", "4")), model=model)


def __getattr__(name):
    if name == "agent":
        return agent_from_environment()
    raise AttributeError(name)
