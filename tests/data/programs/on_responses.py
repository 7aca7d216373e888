"""An agent on OpenAI's Responses API. It streams if the question says so."""

import json
import sys

from desk import PROMPT, SCHEMAS, TOOLS
from openai import OpenAI

question, client = sys.stdin.read(), OpenAI()
tools = [{"type": "function", "name": name, "parameters": SCHEMAS[name]} for name in TOOLS]
items = [{"role": "user", "content": question}]
while True:
    request = {"model": "desk-1", "instructions": PROMPT, "input": items, "tools": tools}
    if "stream" in question:
        *_, last = client.responses.create(**request, stream=True)
        response = last.response
    else:
        response = client.responses.create(**request)
    items += response.output
    if not (calls := [item for item in response.output if item.type == "function_call"]):
        break
    for call in calls:
        output = json.dumps(TOOLS[call.name](**json.loads(call.arguments)))
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
print(response.output_text)
