"""The built-in agents under their own manifests, with a log of their calls."""

import asyncio

from calls import pay

import dfah
from dfah import demo


def logged(built_in):
    @dfah.agent(manifest=built_in.manifest, tools=built_in.tools, suite=built_in.suite)
    async def agent(case, context):
        await asyncio.to_thread(pay, case.case_id, context.replay_index)
        return await built_in.arun(case, context)

    return agent


toy_agent = logged(demo.toy_agent)
triage_agent = logged(demo.triage_agent)
