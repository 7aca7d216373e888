"""A Chat Completions endpoint that takes little CPU: `python stand_in_model.py DELAY_S`.

It asks for the tool `screen`, and given its result it answers `DECISION: dismiss`. It prints its
port at the start, and the number of its answers of each kind on SIGTERM.
"""

import asyncio
import json
import re
import resource
import signal
import sys

DELAY_S = float(sys.argv[1])
LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def reply(finish_reason: str, **message: object) -> bytes:
    choice = {"index": 0, "message": {"role": "assistant", **message}}
    body = json.dumps(
        {
            "id": "r",
            "object": "chat.completion",
            "created": 1,
            "model": "stand-in",
            "choices": [choice | {"finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
    )
    head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


SCREEN = {"name": "screen", "arguments": '{"name": "Acme"}'}
CALL = reply(
    "tool_calls", content=None, tool_calls=[{"id": "c1", "type": "function", "function": SCREEN}]
)
ANSWER = reply("stop", content="DECISION: dismiss")
sent = {CALL: 0, ANSWER: 0}


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self.write, self.received = transport.write, b""

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, gap, body = self.received.partition(b"\r\n\r\n")
        if not gap or len(body) < int(LENGTH.search(head)[1]):
            return
        self.received = b""
        # Only the tool's real result leads to an answer.
        response = ANSWER if b"Acme is clear" in body else CALL
        sent[response] += 1
        if DELAY_S:
            asyncio.get_running_loop().call_later(DELAY_S, self.write, response)
        else:
            self.write(response)


async def main() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    server = await loop.create_server(Connection, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await stop.wait()
    print(*sent.values())


asyncio.run(main())
