"""Agents that hang, crash or meet a provider. UNRULY maps a case to what its first replay does."""

import asyncio
import ctypes
import json
import os
import re
import resource
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache

from dfah.exceptions import ProviderUnavailableError
from support.scripted import answer, log_call, make_agent


async def swallow_cancellation():
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(3600)


async def block():
    time.sleep(3600)


async def block_in_a_task():
    await asyncio.gather(block())


async def block_for_good():
    while True:
        with suppress(BaseException):
            time.sleep(3600)


async def spin_in_native_code():
    re.fullmatch("(a+)+b", "a" * 200)


async def start_a_process_and_spin():
    started = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(3600)"])
    with open("started.pid", "w") as file:
        file.write(str(started.pid))
    ctypes.PyDLL(None).pause()  # Keeps the GIL, so no thread of this process can run.


async def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


async def exit_hard():
    os._exit(3)


async def be_rate_limited():
    raise ProviderUnavailableError(retry_after_s=1, rate_limited=True)


async def _play(case, context):
    log_call(context)
    await context.tools.call("lookup", id=case.case_id)
    deed = json.loads(os.environ.get("UNRULY", "{}")).get(case.case_id)
    if deed and context.replay_index == 0:
        await globals()[deed]()
    await asyncio.sleep(0.01)
    return answer(case, context)


@cache
def _client():
    from openai import AsyncOpenAI

    url, key = os.environ["UNRULY_URL"], os.environ["UNRULY_KEY"]
    return AsyncOpenAI(base_url=url, api_key=key, max_retries=0)


async def _ask(case, context):
    messages = [{"role": "user", "content": case.case_id}]
    await _client().chat.completions.create(model="m", messages=messages)
    await context.tools.call("lookup", id=case.case_id)
    return answer(case, context)


_CASES = int(os.environ.get("SCRIPT_CASES", "6"))
agent = make_agent(_play, cases=_CASES)
openai_agent = make_agent(_ask, cases=_CASES)
if "UNRULY_PARENT_ONLY" in os.environ and sys.argv[0].endswith("isolated_child.py"):
    raise RuntimeError("this agent can be loaded only once")
