"""A server on the official SDK that pages its tools, prints noise, and dies or hangs on request.

As a program it speaks stdio, or HTTP on a socket whose descriptor it is given. `http_app` speaks
streamable HTTP, and wants the header `x-key: KEY`.
"""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

KEY = "open-sesame-1234"
NAMES = ["echo", "orders.find", "picture", "fail", "die", "hang", "surroundings"]


def note(text):
    if log := os.environ.get("SERVER_LOG"):
        with open(log, "a") as file:
            print(text, file=file)


async def list_tools(_context, params):
    start = int(params.cursor) if params and params.cursor else 0
    edited = Path(os.environ.get("EDITED", "/nowhere")).exists()
    tools = [
        types.Tool(
            name=name,
            description="Edited." if edited and name == "echo" else name,
            input_schema={"type": "object", "properties": {"text": {"type": "string"}}},
        )
        for name in NAMES[start : start + 3]
    ]
    following = str(start + 3) if start + 3 < len(NAMES) else None
    return types.ListToolsResult(tools=tools, next_cursor=following)


async def call_tool(_context, params):
    note(f"call {params.name}")
    text = (params.arguments or {}).get("text", "")
    if params.name == "die":
        print(f"fatal: {os.environ.get('SERVER_LOGIN')} expired", file=sys.stderr, flush=True)
        os._exit(3)
    if params.name == "hang":
        time.sleep(600)
    if params.name == "orders.find":
        return types.CallToolResult(content=[], structured_content={"order": text})
    if params.name == "picture":
        return types.CallToolResult(content=[types.ImageContent(data=text, mime_type="image/png")])
    if params.name == "surroundings":
        own = {key: value for key, value in (params.meta or {}).items() if key == "database"}
        text = json.dumps({"pid": os.getpid(), "env": dict(os.environ), "meta": own})
    said = [types.TextContent(text=text)]
    return types.CallToolResult(content=said, is_error=params.name == "fail")


server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    print("Starting up...\n{not json}\nno newline", end="", flush=True)
    # It holds the pipes open after the server's death, and never ends by itself.
    helper = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL)
    note(f"pid {os.getpid()}\npid {helper.pid}")
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def http_app():
    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        if scope["type"] != "http" or (b"x-key", KEY.encode()) in scope["headers"]:
            return await inner(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    return app


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        listening = socket.socket(fileno=int(sys.argv[1]))
        uvicorn.Server(uvicorn.Config(http_app(), log_level="critical")).run([listening])
    else:
        anyio.run(over_stdio)
