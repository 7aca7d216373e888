"""Hooks around episodes that are played in child processes."""

from support.processes import dfah

AGENT = """
import os, threading, time
import dfah
from support.scripted import answer, make_agent

def note(text):
    with open("events", "a") as events:
        print(text, file=events)

def set_up(episode):
    (episode.folder / "db").write_text(episode.case_id)
    unsendable = {"lock": threading.Lock()} if episode.case_id == "c0003" else {}
    return {"db": episode.folder / "db", **unsendable}

def play(case, context):
    episode = dfah.current_episode()
    assert episode.state["db"].read_text() == episode.case_id == case.case_id
    assert episode.state["worker"] == os.getppid()
    if (episode.case_id, episode.replay_index) == ("c0001", 0):
        os._exit(3)
    if (episode.case_id, episode.replay_index) == ("c0002", 0):
        time.sleep(600)
    return answer(case, context)

plain = make_agent(play, cases=4)
hooks = dfah.Hooks(
    worker_setup=lambda: note("up") or {"worker": os.getpid()},
    worker_teardown=lambda state: note("down"),
    episode_setup=set_up,
    episode_teardown=lambda episode: note(episode.state["db"].read_text()),
)
agent = dfah.agent(play, manifest=plain.manifest, tools=plain.tools, suite=plain.suite, hooks=hooks)
"""


def test_state_reaches_a_child_and_is_torn_down_after_its_crash_or_hang(tmp_path):
    (tmp_path / "stateful.py").write_text(AGENT)
    (temporary := tmp_path / "temporary").mkdir()

    done = dfah(
        *("run", "--agent", "stateful:agent", "--out", "run", "--replays", 2),
        *("--isolation", "process", "--concurrency", 1, "--episode-timeout-s", 2),
        cwd=tmp_path,
        env={"TMPDIR": temporary},
    )

    assert "(setup_failed=2, episode_timeout=1, process_exit_3=1)" in done.stderr
    assert "'lock', which cannot be sent to a child process" in done.stderr
    first, *episodes, last = (tmp_path / "events").read_text().split()
    assert (first, last) == ("up", "down")
    assert sorted(episodes) == sorted([f"c000{number}" for number in range(4)] * 2)
    assert not any(temporary.iterdir())
