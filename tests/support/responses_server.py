"""The scripted server of `chat_server`, which also speaks the Responses API to the same scripts."""

import json

from support.chat_server import ChatServer, Failure, Reply, Request, _Handler


class ResponsesServer(ChatServer):
    def __init__(self, script):
        super().__init__(script)
        self._http.RequestHandlerClass = _ResponsesHandler


class _ResponsesHandler(_Handler):
    def do_POST(self):
        if not self.path.endswith("/responses"):
            return super().do_POST()
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request({**body, "messages": _as_messages(body["input"])}, headers)
        number = self.server.chat.log(request)
        reply = self.server.chat.script(request)
        if isinstance(reply, Failure):
            return self._fail(reply)
        answer = _response(number, body, Reply(reply) if isinstance(reply, str) else reply)
        return self._send(200, "application/json", json.dumps(answer))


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
