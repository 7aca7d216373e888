"""Requests and replies of the four model APIs as bytes, with no server."""

import json

from dfah_tracing.apis import api_of
from support.model_server import _Anthropic, _Gemini, _Responses

PATHS = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1beta/models/m:generateContent",
}
_WRITERS = {"responses": _Responses, "anthropic": _Anthropic, "gemini": _Gemini}


def sse(*events):
    return "".join(f"data: {json.dumps(each, ensure_ascii=False)}\n\n" for each in events).encode()


def _chat_message(number, reply):
    calls = [
        {"id": f"call_{number}_{at}", "function": {"name": name, "arguments": json.dumps(given)}}
        for at, (name, given) in enumerate(reply.calls)
    ]
    return {"role": "assistant", "content": reply.text, "tool_calls": calls}


def _chat(number, reply, stream):
    message = _chat_message(number, reply)
    end = {"finish_reason": "tool_calls" if reply.calls else "stop"}
    about = {"model": "m", "usage": reply.usage}
    if not stream:
        return json.dumps({"choices": [{"message": message, **end}], **about}).encode()
    deltas = [{"content": letter} for letter in reply.text or ""]
    deltas += [{"tool_calls": [{"index": at, **c}]} for at, c in enumerate(message["tool_calls"])]
    chunks = [{"model": "m", "choices": [{"delta": delta}]} for delta in deltas]
    return sse(*chunks, {"choices": [end]}, {"choices": [], **about}) + b"data: [DONE]\n\n"


def wire_reply(api, reply, *, stream=False, number=0):
    if api == "chat":
        return _chat(number, reply, stream)
    answer = _WRITERS[api].answer(number, {"model": "m"}, reply)
    return sse(*_WRITERS[api].events(answer)) if stream else json.dumps(answer).encode()


def fed(api, body, is_stream):
    reply = api_of(PATHS[api]).reply(is_stream=is_stream)
    reply.feed(body)
    reply.close()
    return reply


def user(api, text):
    return {
        "role": "user",
        **({"parts": [{"text": text}]} if api == "gemini" else {"content": text}),
    }


def echoed(api, reply, results, number=0):
    """What a program adds to its history: the reply, and the results of its calls."""
    body = json.loads(wire_reply(api, reply, number=number))
    if api == "chat":
        said = body["choices"][0]["message"]
        ids = [call["id"] for call in said["tool_calls"]]
        told = [
            {"role": "tool", "tool_call_id": i, "content": json.dumps(r)}
            for i, r in zip(ids, results, strict=True)
        ]
        return [said, *told]
    if api == "responses":
        ids = [item["call_id"] for item in body["output"] if "call_id" in item]
        told = [
            {"type": "function_call_output", "call_id": i, "output": json.dumps(r)}
            for i, r in zip(ids, results, strict=True)
        ]
        return [*body["output"], *told]
    if api == "anthropic":
        ids = [block["id"] for block in body["content"] if "id" in block]
        told = [
            {"type": "tool_result", "tool_use_id": i, "content": json.dumps(r)}
            for i, r in zip(ids, results, strict=True)
        ]
        said = {"role": "assistant", "content": body["content"]}
        return [said, {"role": "user", "content": told}] if told else [said]
    names = [name for name, _ in reply.calls]
    told = [
        {"functionResponse": {"name": n, "response": r}}
        for n, r in zip(names, results, strict=True)
    ]
    said = body["candidates"][0]["content"]
    return [said, {"role": "user", "parts": told}] if told else [said]


def wire_request(api, messages, **more):
    key = {"responses": "input", "gemini": "contents"}.get(api, "messages")
    body = json.dumps({"model": "m", key: messages, **more}).encode()
    return api_of(PATHS[api]).request(body, PATHS[api])
