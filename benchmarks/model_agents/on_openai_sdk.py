"""The ready agent's work as a plain loop on the OpenAI SDK, which records nothing."""

import json
import os

from openai import AsyncOpenAI
from screening import PROMPT, plain_loop, screen

client = AsyncOpenAI(base_url=os.environ["BENCH_URL"], api_key="none", max_retries=0)
SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
SCREEN = {"name": "screen", "description": screen.__doc__, "parameters": SCHEMA}


async def triage(question: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": question}]
    while True:
        reply = await client.chat.completions.create(
            model="stand-in", messages=messages, tools=[{"type": "function", "function": SCREEN}]
        )
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = await screen(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


plain_loop(triage)
