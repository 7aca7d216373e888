"""Copies what a release stored, and drives dfah on it through the public surface alone.

tests/data/golden/write.py uses this too, with the interpreter of the release that writes.
"""

import errno
import json
import math
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, chdir, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from click.testing import CliRunner

from dfah.cli import cli

GOLDEN = Path(__file__).parents[1] / "data" / "golden"
RELEASES = sorted(path.parent.name for path in GOLDEN.glob("*/stored"))
# Where the data was written. `.command.json` and some outputs name this folder.
WRITTEN_IN = "/srv/project"
# The ready agent's manifest pins its endpoint, port included. This is below the ephemeral ports.
MODEL_PORT = 28417
# The longest there is: otherwise the stored intake would expire three days after it was written.
SHADOW_SERVE = (
    "shadow serve --agent traced:triage --decisions escalate,dismiss --port 0 --window-s 1 "
    "--retention-s 1000000000 --replays 2 --policy policy.yaml --prices prices.yaml "
    "--daily-budget-usd 5 --max-episode-cost-usd 0.01 --key-file pseudonyms.txt"
)
# What follows from the episodes of a finished run, whenever and by whichever release it ended.
MEASURES = (
    *("status", "manifest", "episodes_planned", "episodes_completed", "episodes_eligible"),
    *("case_reports", "dar", "tar", "gap", "total_cost_usd", "ineligibility_reasons"),
    "run_plan_sha256",
)
_FOREIGN_SETTINGS = ("DFAH_", "OTEL_", "AWS_", "AZURE_", "GOOGLE_", "OPENAI_", "GIT_")
_PATIENCE_S = 90


def expected(release, name):
    return json.loads((GOLDEN / release / "expected" / f"{name}.json").read_bytes())


def each_expected(name):
    """(release, key) for each entry of this file, in every release."""
    return [(release, key) for release in RELEASES for key in expected(release, name)]


def _is_corrected(key, record):
    """What is derived on reading, and what 0.2.0 got wrong."""
    is_width = key == "interval_level" or (key in ("low", "high") and "point" in record)
    # A mean score used to leave out the episodes that failed.
    return is_width or (key == "mean" and bool(record.get("failed_as_worst")))


def differences(old, new, where="$"):
    """What `new` lacks of `old`, or has changed. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{where}.{key} is missing" for key in old if key not in new]
        old = {key: value for key, value in old.items() if not _is_corrected(key, new)}
        pairs = [(old[key], new[key], f"{where}.{key}") for key in old if key in new]
        return missing + [line for pair in pairs for line in differences(*pair)]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [(old[at], new[at], f"{where}[{at}]") for at in range(len(old))]
        return [line for pair in pairs for line in differences(*pair)]
    # The last digit of an interval depends on the machine's maths library.
    if isinstance(old, float) and isinstance(new, float):
        is_same = math.isclose(old, new, rel_tol=1e-11, abs_tol=1e-14)
    else:
        is_same = old == new and isinstance(old, bool) == isinstance(new, bool)
    return [] if is_same else [f"{where} was {old!r}, and is {new!r}"]


def eventually(condition, what):
    deadline = time.monotonic() + _PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def http(port, path, body=None, content_type="application/x-protobuf"):
    """The status, the media type and the body of a loopback service's answer."""
    headers = {} if body is None else {"content-type": content_type}
    request = Request(f"http://127.0.0.1:{port}{path}", body, headers)
    try:
        answer = build_opener(ProxyHandler({})).open(request, timeout=_PATIENCE_S)
    except HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.headers.get_content_type(), answer.read()


class Project:
    """A user's folder: the agents and suites, and what a release stored beside them."""

    def __init__(self, folder, release=None):
        self.folder = Path(folder).resolve()
        self.call_log = self.folder / "calls.log"
        self._services = ExitStack()
        shutil.copytree(GOLDEN / "project", self.folder, dirs_exist_ok=True)
        if release is not None:
            shutil.copytree(GOLDEN / release / "stored", self.folder, dirs_exist_ok=True)
            # `dfah resume` goes back to the folder of the first command, which the copy replaces.
            for command in self.folder.rglob(".command.json"):
                here = json.dumps(str(self.folder))
                command.write_text(command.read_text().replace(f'"{WRITTEN_IN}"', here))

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        self._services.close()

    def _environment(self, more):
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(_FOREIGN_SETTINGS) and not name.lower().endswith("_proxy")
        }
        return kept | {
            "CALL_LOG": str(self.call_log),
            "MODEL_KEY": "static-test-key",
            # A repository above the folder would put its revision into the manifests.
            "GIT_CEILING_DIRECTORIES": str(self.folder.parent),
            "PYTHONDONTWRITEBYTECODE": "1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            **more,
        }

    def _finished(self, words, exits, env):
        done = subprocess.run(
            [sys.executable, *words],
            cwd=self.folder,
            env=self._environment(env),
            capture_output=True,
            text=True,
            timeout=_PATIENCE_S,
        )
        assert done.returncode in exits, f"{words} exited {done.returncode}:\n{done.stderr}"
        return done

    def python(self, *words, exits=(0,), **env):
        return self._finished(words, exits, env).stdout.replace(str(self.folder), WRITTEN_IN)

    def refusal(self, command):
        """What a command that must fail says, on one line."""
        return " ".join(self._finished(("-m", "dfah", *command.split()), (1,), {}).stderr.split())

    def dfah(self, command, **options):
        """In a process of its own, since an agent's manifest depends on where it is imported."""
        return self.python("-m", "dfah", *command.split(), **options)

    def invoke(self, command):
        """In this process, for commands that import no agent."""
        with chdir(self.folder):
            return CliRunner().invoke(cli, command.split(), catch_exceptions=False)

    def read(self, command):
        done = self.invoke(f"{command} --json")
        assert done.stdout, f"`dfah {command}` exited {done.exit_code}:\n{done.stderr}"
        return json.loads(done.stdout.replace(str(self.folder), WRITTEN_IN))

    def exported_episodes(self, run):
        """The export's row for each episode: the one public view of tokens, costs and times."""
        done = self.invoke(f"export {run} --out exported")
        assert done.exit_code == 0, done.stderr
        (rows,) = (self.folder / "exported").rglob("*.jsonl")
        episodes = [json.loads(line) for line in rows.read_text().splitlines()]
        shutil.rmtree(self.folder / "exported")
        return episodes

    def start(self, command, launcher=("-m", "dfah"), **env):
        """Start a service, which ends with the `with` block."""
        words = command.split()
        log = self.folder / f"{words[0]}-{len(list(self.folder.glob('*.log')))}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, *launcher, *words],
                cwd=self.folder,
                env=self._environment(env),
                stdout=output,
                stderr=output,
            )
        self._services.callback(process.wait)
        self._services.callback(process.kill)
        self._services.callback(lambda: print(command, log.read_text()[-3000:], file=sys.stderr))
        process.log = log
        return process

    def take_calls(self):
        """The agents' calls since the last time that they were taken."""
        calls = self.call_log.read_text().splitlines() if self.call_log.exists() else []
        self.call_log.unlink(missing_ok=True)
        return sorted(calls)

    def evidence(self, folder):
        """The bytes of every plan, journal entry, pack and report under a folder."""
        files = (path for path in (self.folder / folder).rglob("*") if path.is_file())
        kinds = {"plan.json", "journal", "packs", "reports"}
        return {
            str(name): path.read_bytes()
            for path in files
            if kinds & set((name := path.relative_to(self.folder)).parts)
        }


def port_of(service):
    def logged():
        text = service.log.read_text()
        assert service.poll() is None, text
        lines = [line for line in text.split("\n")[:-1] if line.startswith("{")]
        return next((event["port"] for event in map(json.loads, lines) if "port" in event), None)

    return eventually(logged, "a service to listen")


class _Model(BaseHTTPRequestHandler):
    """Asks for the tool, and then decides by its result."""

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        if last["role"] == "tool":
            label = "escalate" if json.loads(last["content"])["match"] else "dismiss"
            message, finish = {"content": f"DECISION: {label}"}, "stop"
        else:
            function = {"name": "screen", "arguments": json.dumps({"name": last["content"]})}
            calls = [{"id": "c1", "type": "function", "function": function}]
            message, finish = {"content": None, "tool_calls": calls}, "tool_calls"
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        usage = {"prompt_tokens": 1500, "completion_tokens": 250, "total_tokens": 1750}
        body = json.dumps({"id": "1", "model": "scripted", "choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_arguments):
        pass


@contextmanager
def model_server():
    """The ready agent's endpoint. Tests that run side by side take the port in turn."""

    def bound():
        try:
            return ThreadingHTTPServer(("127.0.0.1", MODEL_PORT), _Model)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return None

    with eventually(bound, f"port {MODEL_PORT} to be free") as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
