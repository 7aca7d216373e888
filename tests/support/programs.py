"""Agent files for programs, and a program that starts fast because it needs no SDK."""

import sys
import textwrap
from pathlib import Path

import yaml

import dfah
from support.runs import outcomes_of

KEY = "real-key-of-the-endpoint"
# A dollar for each 1,000 tokens in, and two for each 1,000 out.
PRICES = {"desk-1": {"input": 1000, "cached_input": 100, "output": 2000}}
_CLIENT = """
import json, os, socket, sys

def send(path, body=None, key=None, method="POST"):
    data = json.dumps(body).encode() if body else b""
    key = key or os.environ["OPENAI_API_KEY"]
    host, port = os.environ["OPENAI_BASE_URL"].removeprefix("http://").split(":")
    with socket.create_connection((host.encode(), int(port))) as connection:
        connection.sendall(
            f"{method} {path} HTTP/1.0\\r\\nContent-Length: {len(data)}\\r\\n"
            f"Authorization: Bearer {key}\\r\\n\\r\\n".encode() + data
        )
        head, _, text = connection.makefile("rb").read().decode().partition("\\r\\n\\r\\n")
    return int(head.split()[1]), text

def ask(messages="Hello", tries=1, **fields):
    messages = [{"role": "user", "content": messages}] if type(messages) is str else messages
    for _ in range(tries):
        status, text = send("/chat/completions", {"model": "desk-1", "messages": messages} | fields)
        if status == 200:
            return text if fields.get("stream") else json.loads(text)["choices"][0]["message"]
    raise RuntimeError(text)

def converse(messages=None, **options):
    messages = messages or [{"role": "user", "content": sys.stdin.read()}]
    while calls := (said := ask(messages, **options)).get("tool_calls"):
        results = [{"role": "tool", "tool_call_id": each["id"], "content": "ok"} for each in calls]
        messages += [said, *results]
    print(said["content"])
"""


def write_program(folder, endpoint, code="converse()", cases=({"input": "Pay Acme"},), **keys):
    """`code` may call `send`, `ask` and `converse`."""
    (folder / "agent.py").write_text(_CLIENT + textwrap.dedent(code))
    keys.setdefault("command", [sys.executable, "-IS", "agent.py"])
    return write_agent_file(folder, endpoint, cases, **keys)


def write_agent_file(folder, endpoint, cases, name="agent.yaml", **keys):
    suite = {"suite_id": "desk", "suite_version": "1.0.0", "decisions": ["pay", "hold"]}
    listed = [{"case_id": f"c{number}", **case} for number, case in enumerate(cases)]
    (folder / "suite.yaml").write_text(yaml.safe_dump(suite | {"cases": listed}))
    (folder / "prices.yaml").write_text(yaml.safe_dump(PRICES))
    usual = {"endpoint": endpoint, "model": "desk-1", "suite": "suite.yaml"}
    (folder / name).write_text(yaml.safe_dump(usual | keys))
    return folder / name


def replay_file(file, out="run", **settings):
    """The report and the outcomes."""
    agent, out = dfah.load_agent(file), file.parent / out
    settings = {"replays": 2, "prices": file.parent / "prices.yaml"} | settings
    return dfah.Replay(suite=agent.suite, out=out, **settings).run(agent), outcomes_of(out)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
