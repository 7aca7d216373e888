"""An agent on Anthropic's SDK. It streams if the question says so."""

import json
import sys

from anthropic import Anthropic
from desk import PROMPT, SCHEMAS, TOOLS

question, client = sys.stdin.read(), Anthropic()
tools = [{"name": name, "input_schema": SCHEMAS[name]} for name in TOOLS]
messages = [{"role": "user", "content": question}]
while True:
    request = {"model": "desk-1", "max_tokens": 200, "system": PROMPT, "tools": tools}
    if "stream" in question:
        with client.messages.stream(**request, messages=messages) as stream:
            message = stream.get_final_message()
    else:
        message = client.messages.create(**request, messages=messages)
    if not (calls := [block for block in message.content if block.type == "tool_use"]):
        break
    results = [
        {
            "type": "tool_result",
            "tool_use_id": call.id,
            "content": json.dumps(TOOLS[call.name](**call.input)),
        }
        for call in calls
    ]
    messages.append({"role": "assistant", "content": message.content})
    messages.append({"role": "user", "content": results})
print(message.content[0].text)
