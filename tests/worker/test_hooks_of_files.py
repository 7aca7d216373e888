"""Hooks around a program and a deployed service, which get their state from outside Python."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import dfah
from support.chat_server import ChatServer
from support.programs import replay_file, write_program
from support.runs import outcomes_of
from support.services import reply_with, serving
from support.user_modules import forget_modules_of_the_test  # noqa: F401

HOOKS = """
from pathlib import Path

def start():
    return {"region": "north"}

def set_up(episode):
    if episode.metadata.get("is_broken"):
        raise OSError("no room")
    (episode.folder / "db").write_text("")
    return {"DB": episode.folder / "db", "handle": object()}

def tear_down(episode):
    with Path(__file__).with_name("found").open("a") as found:
        print(episode.state["DB"].read_text() if "DB" in episode.state else "nothing", file=found)
"""
NAMED = {
    "worker_setup": "fresh:start",
    "episode_setup": "fresh:set_up",
    "episode_teardown": "fresh:tear_down",
}
CASES = [
    {"case_id": "a", "turns": ["one", "two"]},
    {"case_id": "b", "input": "three", "metadata": {"is_broken": True}},
]


@pytest.fixture(autouse=True)
def hooks(tmp_path, monkeypatch):
    (tmp_path / "fresh.py").write_text(HOOKS)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield
    assert not any(temporary.iterdir())


def assert_turns_shared_a_fresh_state(folder):
    kinds = Counter(each.error_kind for each in outcomes_of(folder / "run"))
    assert kinds == {None: 2, "setup_failed": 2}
    assert Counter((folder / "found").read_text().split()) == {"northnorth": 2, "nothing": 2}


PROGRAM = """
assert sys.argv[1:] == ["--db=" + os.environ["DB"], "${model}"] and "handle" not in os.environ
open(os.environ["DB"], "a").write(os.environ["WHERE"])
converse(json.load(sys.stdin))
"""


def test_a_program_gets_the_state_in_its_variables_and_its_command(tmp_path):
    (tmp_path / "fresh.py").write_text(HOOKS.replace('"north"', '"north", "text": "${model}"'))
    with ChatServer(lambda _: "DECISION: pay") as model:
        keys = {"hooks": NAMED, "stdin": "messages", "env": {"WHERE": "${state.region}"}}
        command = [sys.executable, "-IS", "agent.py", "--db=${state.DB}", "${state.text}"]
        replay_file(write_program(tmp_path, model.url, PROGRAM, CASES, command=command, **keys))
    assert_turns_shared_a_fresh_state(tmp_path)


def test_a_program_is_not_started_without_the_state_that_it_names(tmp_path, dead_port, capsys):
    keys = {"hooks": NAMED, "env": {"WHERE": "${state.handle}"}}
    _, outcomes = replay_file(write_program(tmp_path, f"http://127.0.0.1:{dead_port}/v1", **keys))
    assert {each.error_kind for each in outcomes} == {"setup_failed"}
    assert "it needs ${state.handle}, which no set-up hook gave" in capsys.readouterr().err


def test_a_service_gets_the_state_in_its_request(tmp_path):
    def respond(request):
        with Path(request.json["db"]).open("a") as database:
            database.write(request.headers["x-region"])
        return reply_with("lookup")

    with serving(tmp_path) as service:
        service.respond = respond
        request = {"all": "${messages}", "db": "${state.DB}"}
        headers = {"x-region": "${state.region}"}
        agent = dfah.load_agent(
            service.describe(CASES, hooks=NAMED, request=request, headers=headers)
        )
        dfah.Replay(suite=agent.suite, out=tmp_path / "run", replays=2).run(agent)
    assert_turns_shared_a_fresh_state(tmp_path)
