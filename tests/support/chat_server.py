"""A scripted Chat Completions server on a loopback port, for the real SDKs to talk to.

with ChatServer(turns(Reply(calls=[("lookup", {"id": 1})]), "DECISION: yes")) as server:
    client = OpenAI(base_url=server.url, api_key="test")
"""

import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def usage(prompt=10, completion=5, cached=0, reasoning=0):
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }


@dataclass
class Reply:
    """`calls` are (name, arguments); several are parallel calls. Text arguments go out as given."""

    text: str | None = None
    calls: Sequence[tuple[str, dict | str]] = ()
    usage: dict | None = field(default_factory=usage)
    finish_reason: str | None = None


@dataclass
class Failure:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    message: str = "scripted failure"


@dataclass
class Request:
    body: dict
    headers: dict[str, str]  # Names are in lower case.

    def contents(self, role):
        return [_text(m.get("content")) for m in self.body["messages"] if m["role"] == role]

    @property
    def turn(self):
        """How many times the model has already answered in this conversation."""
        return len(self.contents("assistant"))

    @property
    def user_text(self):
        return self.contents("user")[0]

    @property
    def tool_results(self):
        return self.contents("tool")

    @property
    def tool_names(self):
        return [tool["function"]["name"] for tool in self.body.get("tools") or ()]


def _text(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content


def turns(*replies):
    """A script that gives each conversation these replies in order, and then repeats the last."""
    return lambda request: replies[min(request.turn, len(replies) - 1)]


class ChatServer:
    """`script` runs in each request's own thread, so it may block. It can be swapped any time."""

    def __init__(self, script: Callable[[Request], Reply | Failure | str]):
        self.script = script
        self.requests: list[Request] = []
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.chat = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_error):
        self._http.shutdown()
        self._http.server_close()

    def log(self, request):
        with self._lock:
            self.requests.append(request)
            return len(self.requests)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_arguments):
        pass

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # A client that timed out or was killed.
            self.close_connection = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.partition("?")[0].endswith("/chat/completions"):
            return self._fail(Failure(404, message=f"only Chat Completions here, not {self.path}"))
        request = Request(body, {name.lower(): value for name, value in self.headers.items()})
        number = self.server.chat.log(request)
        reply = self.server.chat.script(request)
        if isinstance(reply, Failure):
            return self._fail(reply)
        reply = Reply(reply) if isinstance(reply, str) else reply
        head = {"id": f"chatcmpl-{number}", "created": 1_700_000_000, "model": body["model"]}
        calls = [_call(f"call_{number}_{n}", *call) for n, call in enumerate(reply.calls)]
        finish = reply.finish_reason or ("tool_calls" if calls else "stop")
        if body.get("stream"):
            wants_usage = (body.get("stream_options") or {}).get("include_usage")
            return self._stream(head, reply.text, calls, finish, wants_usage and reply.usage)
        message = {"role": "assistant", "content": reply.text}
        message |= {"tool_calls": calls} if calls else {}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        answer = {**head, "object": "chat.completion", "choices": [choice], "usage": reply.usage}
        return self._send(200, "application/json", json.dumps(answer))

    def _fail(self, failure):
        error = {"error": {"message": failure.message, "type": "scripted", "code": None}}
        self._send(failure.status, "application/json", json.dumps(error), failure.headers)

    def _stream(self, head, text, calls, finish, used):
        choices = [[{"index": 0, "delta": d, "finish_reason": None}] for d in _deltas(text, calls)]
        choices.append([{"index": 0, "delta": {}, "finish_reason": finish}])
        chunks = [{"choices": choice} for choice in choices]
        chunks += [{"choices": [], "usage": used}] if used else []
        events = [json.dumps({**head, "object": "chat.completion.chunk", **c}) for c in chunks]
        self._send(200, "text/event-stream", "".join(f"data: {e}\n\n" for e in [*events, "[DONE]"]))

    def _send(self, status, content_type, text, headers=None):
        encoded = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(encoded)))
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(encoded)


def _call(call_id, name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}


def _halves(text):
    return filter(None, (text[: len(text) // 2], text[len(text) // 2 :]))


def _deltas(text, calls):
    yield {"role": "assistant", "content": ""}
    for piece in _halves(text or ""):
        yield {"content": piece}
    for index, call in enumerate(calls):
        opening = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
        yield {"tool_calls": [opening]}
        for piece in _halves(call["function"]["arguments"]):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
