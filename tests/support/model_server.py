"""The scripted server of `chat_server`, speaking Chat Completions, Responses, Anthropic and Gemini.

with ModelServer(turns(Reply(calls=[("lookup", {"id": 1})]), "DECISION: yes")) as server:
    client = Anthropic(base_url=server.root, api_key="test")

A script sees each request's messages in the shape of Chat Completions, whichever API brought them,
and its usage is given in that shape too. Every API streams when it is asked to.
"""

import json
import re

from support.chat_server import ChatServer, Failure, Reply, Request, _halves, _Handler

_GEMINI = re.compile(r"/models/([^/:]+):(generateContent|streamGenerateContent)$")


class ModelServer(ChatServer):
    def __init__(self, script):
        super().__init__(script)
        self._http.RequestHandlerClass = _ModelHandler
        self.root = self.url.removesuffix("/v1")


class _ModelHandler(_Handler):
    def do_POST(self):
        path = self.path.partition("?")[0]
        gemini = _GEMINI.search(path)
        api = _Gemini if gemini else _APIS.get(path)
        if api is None:
            return super().do_POST()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if gemini:
            body |= {"model": gemini[1], "stream": gemini[2].startswith("stream")}
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request({**body, **api.as_chat(body)}, headers)
        number = self.server.chat.log(request)
        reply = self.server.chat.script(request)
        if isinstance(reply, Failure):
            return self._fail(reply)
        answer = api.answer(number, body, Reply(reply) if isinstance(reply, str) else reply)
        if not body.get("stream"):
            return self._send(200, "application/json", json.dumps(answer))
        return self._send(200, "text/event-stream", "".join(map(_event, api.events(answer))))


def _event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _chat_tools(tools):
    return [{"function": {"name": tool["name"]}} for tool in tools if "name" in tool]


def _counts(usage):
    """Input, of which cached; output, of which reasoning."""
    return (
        usage["prompt_tokens"],
        usage["prompt_tokens_details"]["cached_tokens"],
        usage["completion_tokens"],
        usage["completion_tokens_details"]["reasoning_tokens"],
    )


def _as_messages(given):
    messages = []
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
        role = item.get("role") or "assistant"
        if item.get("type") == "function_call_output":
            messages.append({"role": "tool", "content": item["output"]})
        elif role != "assistant" or not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": role, "content": item.get("content")})
    return messages


def _response(number, body, reply):
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": []}]
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        said = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
        output.append({**said, "status": "completed"})
    for position, (name, arguments) in enumerate(reply.calls):
        ids = {"id": f"fc_{number}_{position}", "call_id": f"call_{number}_{position}"}
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        output.append({"type": "function_call", **ids, "name": name, "arguments": text})
    used = reply.usage and {
        "input_tokens": reply.usage["prompt_tokens"],
        "output_tokens": reply.usage["completion_tokens"],
        "total_tokens": reply.usage["total_tokens"],
        "input_tokens_details": reply.usage["prompt_tokens_details"],
        "output_tokens_details": reply.usage["completion_tokens_details"],
    }
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1_700_000_000,
        "status": "completed",
        "model": body["model"],
        "instructions": body.get("instructions"),
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": body.get("tools") or [],
        "usage": used,
    }


class _Responses:
    answer = staticmethod(_response)

    @staticmethod
    def as_chat(body):
        return {
            "messages": _as_messages(body["input"]),
            "tools": _chat_tools(body.get("tools") or ()),
        }

    @classmethod
    def events(cls, answer):
        begun = {**answer, "status": "in_progress", "output": [], "usage": None}
        events = [{"type": "response.created", "response": begun}]
        for index, item in enumerate(answer["output"]):
            events += ({**event, "output_index": index} for event in cls._item_events(item))
        events.append({"type": "response.completed", "response": answer})
        return [{**event, "sequence_number": number} for number, event in enumerate(events)]

    @staticmethod
    def _item_events(item):
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}
        yield {"type": "response.output_item.added", "item": item | empty.get(item["type"], {})}
        for piece in _halves(item.get("arguments", "")):
            kind = "response.function_call_arguments.delta"
            yield {"type": kind, "item_id": item["id"], "delta": piece}
        for index, part in enumerate(item.get("content", ())):
            where = {"item_id": item["id"], "content_index": index}
            yield {"type": "response.content_part.added", **where, "part": part | {"text": ""}}
            for piece in _halves(part["text"]):
                yield {"type": "response.output_text.delta", **where, "delta": piece}
        yield {"type": "response.output_item.done", "item": item}


class _Anthropic:
    @staticmethod
    def as_chat(body):
        messages = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        for message in body["messages"]:
            blocks = [] if isinstance(message["content"], str) else message["content"]
            results = [block for block in blocks if block["type"] == "tool_result"]
            answers = [{"role": "tool", "content": each.get("content")} for each in results]
            messages += answers or [message]
        return {"messages": messages, "tools": _chat_tools(body.get("tools") or ())}

    @staticmethod
    def answer(number, body, reply):
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        for position, (name, arguments) in enumerate(reply.calls):
            call = {"id": f"toolu_{number}_{position}", "name": name, "input": arguments}
            content.append({"type": "tool_use", **call})
        answer = {
            "id": f"msg_{number}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": reply.finish_reason or ("tool_use" if reply.calls else "end_turn"),
            "stop_sequence": None,
        }
        if reply.usage:
            given, cached, made, _ = _counts(reply.usage)
            answer["usage"] = {
                "input_tokens": given - cached,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": made,
            }
        return answer

    @staticmethod
    def events(answer):
        usage = answer.get("usage")
        begun = {**answer, "content": [], "stop_reason": None}
        so_far = {"usage": usage | {"output_tokens": 1}} if usage else {}
        yield {"type": "message_start", "message": begun | so_far}
        yield {"type": "ping"}
        for index, block in enumerate(answer["content"]):
            if block["type"] == "text":
                empty = block | {"text": ""}
                deltas = [{"type": "text_delta", "text": each} for each in _halves(block["text"])]
            else:
                empty, pieces = block | {"input": {}}, _halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": each} for each in pieces]
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": answer["stop_reason"], "stop_sequence": None}
        made = {"usage": {"output_tokens": usage["output_tokens"]}} if usage else {}
        yield {"type": "message_delta", "delta": ending, **made}
        yield {"type": "message_stop"}


class _Gemini:
    @staticmethod
    def as_chat(body):
        system = body.get("systemInstruction")
        messages = [{"role": "system", "content": system["parts"]}] if system else []
        for content in body["contents"]:
            parts = content["parts"]
            results = [part["functionResponse"] for part in parts if "functionResponse" in part]
            role = "assistant" if content.get("role") == "model" else "user"
            if results:
                messages += [
                    {"role": "tool", "content": json.dumps(r["response"])} for r in results
                ]
            # The SDK sends each piece of a streamed reply back as a message of its own.
            elif role == "user" or messages[-1]["role"] != role:
                messages.append({"role": role, "content": parts})
        groups = (tool.get("functionDeclarations", ()) for tool in body.get("tools") or ())
        return {"messages": messages, "tools": _chat_tools(t for group in groups for t in group)}

    @staticmethod
    def answer(number, body, reply):
        parts = [{"text": reply.text}] if reply.text else []
        parts += [{"functionCall": {"name": name, "args": given}} for name, given in reply.calls]
        content = {"role": "model", "parts": parts}
        answer = {
            "candidates": [{"content": content, "finishReason": reply.finish_reason or "STOP"}],
            "modelVersion": body["model"],
            "responseId": f"gemini-{number}",
        }
        if reply.usage:
            given, cached, made, reasoning = _counts(reply.usage)
            answer["usageMetadata"] = {
                "promptTokenCount": given,
                "cachedContentTokenCount": cached,
                "candidatesTokenCount": made - reasoning,
                "thoughtsTokenCount": reasoning,
                "totalTokenCount": given + made,
            }
        return answer

    @staticmethod
    def events(answer):
        (candidate,) = answer["candidates"]
        parts = candidate["content"]["parts"]
        if parts and len(text := parts[0].get("text", "")) > 1:
            first, rest = _halves(text)
            begun = {"content": {"role": "model", "parts": [{"text": first}]}}
            yield {"candidates": [begun], "modelVersion": answer["modelVersion"]}
            parts = [{"text": rest}, *parts[1:]]
        yield answer | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}


_APIS = {"/v1/responses": _Responses, "/v1/messages": _Anthropic}
