"""The CPU that the gateway adds to a program's request.

    python -m benchmarks.gateway [--concurrency 8] [--plain]

It plays real episodes of a program against a loopback model, and divides all of the worker's CPU by
their requests: passing them on, reading them, the cost limit, the path, and starting the process.
The program and the model run in other processes, and are not counted.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import socket
import statistics
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import dfah
from dfah_protocol.formats.plan import Price, Rates
from dfah_worker.agents.cost_limit import CostLimit
from dfah_worker.tools.call_limit import CallLimit
from support.tls import self_signed

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.chat_server import Reply  # noqa: E402
from support.model_server import ModelServer, _ModelHandler  # noqa: E402
from support.programs import write_program  # noqa: E402

REQUESTS = 10
ROUNDS = 5
# Of the one long answer, whose events arrive one by one as a model's do.
EVENTS, PACE_S = 200, 0.01
PRICE = Price(
    source="benchmark", tiers=(Rates(input=Decimal(1), output=Decimal(1), cached_input=Decimal(1)),)
)
# Each request has 4 kB of instructions, and 1 kB more for each tool result so far.
PROGRAM = """
import re

# One connection, as an SDK keeps.
port = int(os.environ["OPENAI_BASE_URL"].rpartition(":")[2])
connection = socket.create_connection((b"127.0.0.1", port))
replies = connection.makefile("rb")

def send(path, body):
    data, key = json.dumps(body), os.environ["OPENAI_API_KEY"]
    head = f"POST {path} HTTP/1.1", "Host: a", f"x-api-key: {key}", f"Content-Length: {len(data)}"
    connection.sendall("\\r\\n".join([*head, "", data]).encode())
    head = b"".join(iter(replies.readline, b"\\r\\n"))
    return replies.read(int(re.search(b"Content-Length: ([0-9]+)", head)[1])).decode()

api, is_stream, requests = json.load(sys.stdin)
rules, result = "Follow the rules. " * 228, "A result. " * 100
asked = {"role": "user", "content": "Go" if requests > 1 else "At length"}
history = [{"role": "user", "parts": [{"text": "Go"}]} if api == "gemini" else asked]
for turn in range(requests):
    body, given = {"model": "desk-1", "stream": is_stream}, {"turn": turn}
    if api == "chat":
        usage = {"stream_options": {"include_usage": True}} if is_stream else {}
        messages = [{"role": "system", "content": rules}, *history]
        text = send("/chat/completions", body | usage | {"messages": messages})
    elif api == "responses":
        text = send("/responses", body | {"instructions": rules, "input": history})
    elif api == "anthropic":
        text = send("/v1/messages", body | {"system": rules, "messages": history})
    else:
        verb = "streamGenerateContent?alt=sse" if is_stream else "generateContent"
        system = {"systemInstruction": {"parts": [{"text": rules}]}}
        text = send(f"/v1beta/models/desk-1:{verb}", system | {"contents": history})
    found = re.search(r'"((?:call|toolu)_[0-9_]+)"', text)
    key, call = found and found[1], {"name": "lookup", "arguments": json.dumps(given)}
    history += {
        "chat": [
            {"role": "assistant", "tool_calls": [
                {"id": key, "type": "function", "function": call}]},
            {"role": "tool", "tool_call_id": key, "content": result},
        ],
        "responses": [
            {"type": "function_call", "call_id": key, **call},
            {"type": "function_call_output", "call_id": key, "output": result},
        ],
        "anthropic": [
            {"role": "assistant", "content": [
                {"type": "tool_use", "id": key, "name": "lookup", "input": given}]},
            {"role": "user", "content": [
                {"type": "tool_result", "tool_use_id": key, "content": result}]},
        ],
        "gemini": [
            {"role": "model", "parts": [{"functionCall": {"name": "lookup", "args": given}}]},
            {"role": "user", "parts": [
                {"functionResponse": {"name": "lookup", "response": {"result": result}}}]},
        ],
    }[api]
print("DECISION: pay")
"""


def script(request):
    if request.user_text == "At length":
        return "word "
    if request.turn + 1 < REQUESTS:
        return Reply(calls=[("lookup", {"turn": request.turn})])
    return "A reason. " * 50


class Handler(_ModelHandler):
    def _send(self, status, content_type, text, headers=None):
        if '"wo"' not in text:
            super()._send(status, content_type, text, headers)
            return
        opening, word, *ending = (f"{each}\n\n".encode() for each in text.split("\n\n")[:-1])
        events = [opening, *[word] * (EVENTS - 1 - len(ending)), *ending]
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(sum(map(len, events))))
        self.end_headers()
        for event in events:
            self.wfile.write(event)
            time.sleep(PACE_S)


def serve(urls, tls):
    server = ModelServer(script)
    server._http.RequestHandlerClass = Handler
    if tls:
        server._http.socket = tls.wrap_socket(server._http.socket, server_side=True)
    with server:
        urls.put(server.url.replace("http:", "https:") if tls else server.url)
        while True:
            time.sleep(1)
            server.requests.clear()


async def play(agent, given):
    limits = {"_cost_limit": CostLimit(PRICE, 10**6), "_call_limit": CallLimit(99, print)}
    context = dfah.RunContext("", "a", 0, 0, "", **limits)
    result = await agent.arun(dfah.Case(case_id="a", input=given), context)
    if len(result.trajectory.tool_calls) != given[-1] - 1 or not result.usage.total_tokens:
        raise RuntimeError(f"the episode was not measured: {result.problem}")


async def cpu_ms(agent, given, at_once):
    """For each request, as the median of the rounds after a first one."""
    rounds = []
    for _ in range(1 + ROUNDS):
        started = time.process_time()
        await asyncio.gather(*(play(agent, given) for _ in range(at_once)))
        rounds.append((time.process_time() - started) * 1000 / at_once / given[-1])
    return round(statistics.median(rounds[1:]), 2)


def bare_relay_ms():
    """The least that the long answer can cost: a read and a send for each event, and no more."""
    event = b"x" * 200
    with socket.create_server(("127.0.0.1", 0)) as listener:
        model, source = socket.create_connection(listener.getsockname()), listener.accept()[0]
        sink, program = socket.create_connection(listener.getsockname()), listener.accept()[0]

    def play_both_ends():
        for _ in range(ROUNDS * EVENTS):
            model.sendall(event)
            program.recv(len(event), socket.MSG_WAITALL)
            time.sleep(PACE_S)

    with model, source, sink, program:
        multiprocessing.get_context("fork").Process(target=play_both_ends, daemon=True).start()
        started = time.process_time()
        for _ in range(ROUNDS * EVENTS):
            sink.sendall(source.recv(len(event), socket.MSG_WAITALL))
        return round((time.process_time() - started) * 1000 / ROUNDS, 2)


async def measure(agent, at_once):
    await agent.start()
    try:
        figures = {
            f"{api}, {manner}": await cpu_ms(agent, [api, manner == "streamed", REQUESTS], at_once)
            for api in ("chat", "responses", "anthropic", "gemini")
            for manner in ("whole", "streamed")
        }
        return figures | {f"chat, {EVENTS} events": await cpu_ms(agent, ["chat", True, 1], at_once)}
    finally:
        await agent.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--concurrency", type=int, default=8)
    parser.add_argument("--plain", action="store_true", help="reach the model without TLS")
    options = parser.parse_args()
    forking = multiprocessing.get_context("fork")
    urls = forking.Queue()
    os.environ["BENCH_KEY"] = "a key for the benchmark"
    with tempfile.TemporaryDirectory() as folder:
        tls = None
        if not options.plain:
            tls, os.environ["SSL_CERT_FILE"] = self_signed(Path(folder))
        forking.Process(target=serve, args=(urls, tls), daemon=True).start()
        file = write_program(Path(folder), urls.get(), PROGRAM, api_key_env="BENCH_KEY")
        figures = asyncio.run(measure(dfah.load_agent(file), options.concurrency))
    figures[f"bare sockets, {EVENTS} events"] = bare_relay_ms()
    print(json.dumps({"cpu_ms_per_request": figures}, indent=1))


if __name__ == "__main__":
    main()
