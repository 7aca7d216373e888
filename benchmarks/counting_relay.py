"""A loopback relay that counts the S3 requests passing through it, and can delay each."""

import re
import socket
import socketserver
import threading
import time
from collections import Counter
from contextlib import suppress

_REQUEST = re.compile(rb"(GET|PUT|POST|DELETE|HEAD) (/\S*) HTTP/1")


class CountingRelay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, port: int, delay_s: float = 0.0) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target = ("127.0.0.1", port)
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.delay_s = delay_s
        self.seen: list[str] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def counts(self) -> Counter[str]:
        return Counter(self.seen)


class _Relay(socketserver.BaseRequestHandler):
    server: CountingRelay

    def handle(self) -> None:
        with socket.create_connection(self.server.target) as upstream:
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._copy, args=(upstream, self.request), daemon=True).start()
            self._copy(self.request, upstream)

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                # The client never pipelines, so a request always starts a chunk.
                if request := _REQUEST.match(chunk):
                    kind = "list" if b"list-type=" in request[2] else request[1].decode().lower()
                    self.server.seen.append(kind)
                    time.sleep(self.server.delay_s)
                target.sendall(chunk)
        # Also after a reset, or the other side would wait on a dead connection.
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)
