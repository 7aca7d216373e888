"""The agent of the check on pods. Before anything else, it reports each call to the counter."""

import asyncio
import hashlib
from pathlib import Path
from urllib.request import urlopen

import dfah

WHO = {"provider": "check", "model": "counted", "adapter": "counted"}
suite = dfah.Suite(
    suite_id="counted",
    suite_version="1.0.0",
    decisions=("yes", "no"),
    cases=[dfah.Case(case_id=f"c{number}", input=number) for number in range(400)],
)
source = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()
manifest = dfah.build_manifest(suite, request_parameters={}, implementation_hash=source, **WHO)


def report(key: str) -> float:
    with urlopen(f"http://counter:8000/call/{key}", timeout=30) as answer:
        return float(answer.read())


@dfah.agent(manifest=manifest, tools=dfah.ToolRegistry(), suite=suite)
async def agent(case, context):
    await asyncio.sleep(await asyncio.to_thread(report, context.idempotency_key))
    return dfah.AgentResult(
        output_text="DECISION: yes",
        trajectory=context.tools.trajectory(),
        wire_request=dfah.WireRequest.from_payload(payload={}, parameters={}, **WHO),
        cost_usd=0.01,
    )
