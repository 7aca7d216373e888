"""A model on loopback that plays an episode's turns, and logs what it answered."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from conformance import wires
from conformance.conversation import TOKENS, Call, Turn

_WIRES = {
    "/chat/completions": wires.chat_completions,
    "/responses": wires.responses,
    "/messages": wires.anthropic_messages,
    "enerateContent": wires.gemini,
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        request = json.loads(body)
        wire = next(wire for route, wire in _WIRES.items() if route in self.path)
        is_streamed = bool(request.get("stream")) or "alt=sse" in self.path
        turn = model.turns[len(model.tokens)]
        if b"final_answer" in body:
            turn = _for_smolagents(turn, in_code="tools" not in request)
        model.tokens.append((*TOKENS[:3], 0) if wire is wires.anthropic_messages else TOKENS)
        model.streamed.add(is_streamed)
        whole, events = wire(turn, len(model.tokens))
        answer = ("".join(map(_event, events)) if is_streamed else json.dumps(whole)).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if is_streamed else "application/json")
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_arguments):
        pass


def _for_smolagents(turn, *, in_code):
    """It takes its answer through a tool, and its CodeAgent takes calls as Python."""
    if not turn.calls:
        turn = Turn(calls=(Call("call_end", "final_answer", {"answer": turn.text}),))
    if not in_code:
        return turn
    lines = (
        f"print({call.name}({', '.join(f'{k}={v!r}' for k, v in call.arguments.items())}))\n"
        for call in turn.calls
    )
    return Turn(f"Thought: go on.\n<code>\n{''.join(lines)}</code>")


def _event(data):
    if isinstance(data, str):
        return f"data: {data}\n\n"
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


class Model(ThreadingHTTPServer):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}"

    def begin(self, episode):
        self.turns, self.tokens, self.streamed = episode.turns, [], set()


@contextmanager
def scripted_model():
    with Model(("127.0.0.1", 0), _Handler) as model:
        threading.Thread(target=model.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield model
        finally:
            model.shutdown()
