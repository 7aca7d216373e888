"""A loopback HTTP server whose every answer comes from one function."""

import http.client
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        with suppress(OSError):
            self.server.respond(self)

    do_GET = do_PUT = do_POST = do_DELETE = _serve

    def log_message(self, *_arguments):
        pass

    def answer(self, status, body=b"", headers=()):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "connection", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    def forward(self, port):
        """Pass it on unchanged, so that its signature holds. Returns the arguments of `answer`."""
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as upstream:
            upstream.request(self.command, self.path, self.body, dict(self.headers))
            reply = upstream.getresponse()
            return reply.status, reply.read(), reply.getheaders()


@contextmanager
def http_stub(respond):
    """Yields its URL. If `respond(request)` gives no answer, the connection is closed."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Request) as server:
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
