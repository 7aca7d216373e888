"""`dfah init`, and the commands that it tells a newcomer to run."""

import json
import pty
import shlex
import subprocess
import sys

import pytest

from support.chat_server import Reply, turns
from support.model_server import ModelServer
from support.processes import dfah

SCRIPT = turns(Reply(calls=[("screen", {"name": "Maple Bakery"})]), "DECISION: dismiss")


def edit(file, old, new):
    assert old in (text := file.read_text())
    file.write_text(text.replace(old, new))


@pytest.fixture
def stand_in_service(tmp_path):
    started = []

    def start():
        arguments = [sys.executable, tmp_path / "service.py", "0"]
        started.append(subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True))
        url = started[0].stdout.readline().split()[-1]
        edit(tmp_path / "agent.yaml", "http://127.0.0.1:8765", url)

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["program", "service", "traced", "ready", "adapter"])
def test_each_kind_passes_its_check_its_run_and_its_gate(
    kind, command, tmp_path, monkeypatch, stand_in_service
):
    told = json.loads(command("init", kind, "--json").stdout)
    assert sorted(told["files"]) == sorted(path.name for path in tmp_path.iterdir())
    steps = [shlex.split(each)[1:] for each in told["commands"] if each.startswith("dfah ")]
    with ModelServer(SCRIPT) as model:
        monkeypatch.setenv("OPENAI_API_KEY", "test-key")
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        if kind == "service":
            stand_in_service()
        elif kind in ("program", "ready"):
            edit(tmp_path / "agent.yaml", "https://api.openai.com/v1", model.url)
        if kind == "traced":
            pytest.importorskip("pydantic_ai")
            from pydantic_ai import Agent

            # The example instruments every agent in the process.
            monkeypatch.setattr(Agent, "_instrument_default", Agent._instrument_default)
        checked, ran, gated = (command(*step) for step in steps)
    assert "PASS deterministic_tool_outputs" in checked.stdout
    assert "DAR=1.000 TARseq=1.000" in ran.stdout
    assert kind == "program" or "Warning" not in gated.stderr
    assert "PASS tar_seq" in gated.stdout


def test_the_ready_agent_asks_for_no_further_package(command):
    assert "pip install" not in command("init", "ready").stdout


def test_it_writes_nothing_if_any_of_its_files_exists(command, tmp_path):
    (tmp_path / "suite.yaml").write_text("mine")
    assert "already has suite.yaml" in command("init", "ready", expect=1).output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert "cannot write to" in command("init", "ready", "--out", "suite.yaml", expect=1).output
    assert "cd 'a b/c'" in command("init", "ready", "--out", "a b/c").stdout


def test_without_a_terminal_it_lists_the_kinds_and_does_not_wait(command, tmp_path):
    assert "service  a service that is deployed" in command("init", expect=2).output
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_on_a_terminal_it_asks(tmp_path):
    ours, theirs = pty.openpty()
    with open(ours, "wb", buffering=0) as keyboard, open(theirs, "rb") as terminal:
        keyboard.write(b"Service\n")
        dfah("init", cwd=tmp_path, stdin=terminal)
    assert (tmp_path / "service.py").exists()
