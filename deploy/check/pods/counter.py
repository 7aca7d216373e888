"""Counts the agent's calls, and tells it how long each is to take. It outlives every worker."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

keys: list[str] = []
pause_s = "0"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        global pause_s
        action, _, value = self.path[1:].partition("/")
        if action == "call":
            keys.append(value)
        elif action == "pause":
            pause_s = value
        self.send_response(200)
        self.end_headers()
        self.wfile.write(("\n".join(keys) if action == "keys" else pause_s).encode())

    def log_message(self, *_arguments: object) -> None:
        pass


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("", 8000), Handler).serve_forever()
