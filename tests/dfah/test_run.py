"""`dfah run` as a real process."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from dfah.cli import cli
from support.processes import DFAH, REPOSITORY, dfah, dfah_json, environment, eventually, start_dfah
from support.runs import snapshot, stored_text
from support.scripted import AGENT, read_calls

pytestmark = pytest.mark.slow

BOTH_WAYS = pytest.mark.parametrize(
    "parallelism",
    [("--concurrency", 4), ("--workers", 2, "--concurrency", 2)],
    ids=["one process", "workers"],
)


class HeldRun:
    """A run of 30 episodes in which 6 have finished and 4 are inside the agent."""

    def __init__(self, folder, parallelism):
        self.out, self.hold, self.log = folder / "run", folder / "hold", folder / "run.log"
        self.command = ("run", "--agent", AGENT, "--out", self.out, *parallelism)
        self.env = {
            "SCRIPT_CASES": 10,
            "SCRIPT_CALL_LOG": folder / "calls",
            "SCRIPT_HOLD": self.hold,
            "SCRIPT_FREE_CALLS": 6,
        }
        self.hold.touch()
        self.process = start_dfah(*self.command, log=self.log, env=self.env)

    def wait_until_held(self):
        eventually(lambda: len(self.calls()) == 10)
        eventually(lambda: dfah_json("status", self.out)["progress"]["done"] == 6)

    def calls(self):
        return read_calls(self.env["SCRIPT_CALL_LOG"])


@pytest.fixture
def held(tmp_path, parallelism):
    run = HeldRun(tmp_path, parallelism)
    try:
        run.wait_until_held()
        yield run
    finally:
        run.process.kill()
        run.process.wait()


def descendants(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [each for child in children for each in (child, *descendants(child))]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@BOTH_WAYS
def test_after_kill_9_nothing_lives_on_and_the_same_command_resumes(held, parallelism):
    children = descendants(held.process.pid) if Path("/proc").exists() else []
    assert "another process is running" in dfah(*held.command, env=held.env, expect=1).stderr

    held.process.kill()
    eventually(lambda: not any(map(is_running, children)), "the children to exit")
    held.hold.unlink()
    unfinished = dfah("analyze", held.out)
    resumed = dfah(*held.command, env=held.env)

    assert "artifacts=unverified" in unfinished.stdout
    assert "unfinished: 6 of 30" in unfinished.stderr
    assert len(held.calls()) == len({call[:2] for call in held.calls()}) == 30
    assert "4 attempts were lost" in resumed.stderr
    assert "--refill 1" in resumed.stderr
    assert "status=complete" in dfah(*held.command, "--refill", 1, env=held.env).stdout
    assert len({call.idempotency_key for call in held.calls()}) == 34


@BOTH_WAYS
def test_ctrl_c_loses_nothing(held):
    held.process.send_signal(signal.SIGINT)
    eventually(lambda: "draining" in held.log.read_text())
    held.hold.unlink()

    assert held.process.wait() == 130
    assert "status=complete" in dfah(*held.command, env=held.env).stdout
    assert len(held.calls()) == 30


@pytest.mark.parametrize("parallelism", [("--workers", 2, "--concurrency", 2)])
def test_a_worker_that_dies_is_replaced_even_with_no_timeout(held):
    os.kill(held.calls()[-1].pid, signal.SIGKILL)
    held.hold.unlink()

    assert held.process.wait() == 0
    assert "2 attempts were lost" in held.log.read_text()


@pytest.mark.parametrize("parallelism", [("--concurrency", 4)])
def test_status_tells_of_a_full_disk(held, monkeypatch):
    full = shutil.disk_usage(held.out)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: full)

    assert "waiting for free space" in CliRunner().invoke(cli, ["status", str(held.out)]).stdout


@pytest.mark.parametrize("parallelism", [("--concurrency", 4)])
def test_cancel_seals_a_local_run_whose_process_is_gone(held):
    held.process.kill()
    held.process.wait()
    assert "dfah run" in dfah_json("status", held.out)["waiting_for"]

    dfah("cancel", held.out)

    assert dfah_json("verify", held.out)["episodes"] == 10


def test_a_changed_design_is_refused_by_name_and_a_finished_run_is_left_alone(tmp_path):
    command = ("run", "--agent", AGENT, "--out", tmp_path)
    first, before = dfah(*command).stdout, snapshot(tmp_path)

    assert "replays (was 3, now 4)" in dfah(*command, "--replays", 4, expect=1).stderr
    assert "manifest.model" in dfah(*command, env={"SCRIPT_MODEL": "x"}, expect=1).stderr
    assert dfah(*command).stdout == first
    assert snapshot(tmp_path) == before


def test_resume_continues_a_local_run_from_any_folder(tmp_path):
    costs = {"SCRIPT_COST_USD": 0.1}
    limits = ("--budget-usd", 0.3, "--max-episode-cost-usd", 0.1)
    dfah("run", "--agent", AGENT, "--out", "run", *limits, cwd=tmp_path, env=costs)

    unchanged = dfah_json("resume", tmp_path / "run", env=costs)
    raised = dfah_json("resume", tmp_path / "run", "--budget-usd", 2, env=costs)

    assert (unchanged["observed_groups"], raised["observed_groups"]) == (1, 4)


def test_the_operator_sees_the_traceback_of_an_agent_in_this_folder(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "from support.scripted import make_agent\n"
        "def play(case, context):\n"
        "    raise TypeError('planted ' + os.environ['MY_API_KEY'])\n"
        "agent = make_agent(play)\n"
    )

    done = dfah(
        "run", "--agent", "mine:agent", cwd=tmp_path, env={"MY_API_KEY": "hunter22"}, expect=3
    )

    assert 'mine.py", line 4, in play' in done.stderr
    assert "TypeError: planted [REDACTED_SECRET]" in done.stderr
    assert "DAR=— TARseq=— gap=— flags/100=—" in done.stdout
    assert "planted" not in stored_text(tmp_path / ".dfah")


def test_coverage_stands_beside_a_score_that_rests_on_one_group(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from support.scripted import answer, make_agent\n"
        "def play(case, context):\n"
        "    return answer(case, context, 'yes' if case.case_id == 'c0007' else 'unsure')\n"
        "agent = make_agent(play, cases=50)\n"
    )

    printed = dfah("run", "--agent", "mine:agent", cwd=tmp_path).stdout.splitlines()

    assert printed[1].startswith("DAR=1.000") and printed[1].endswith("status=partial")
    assert printed[2].startswith("eligible_groups=1/50")


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("run --agent needy:agent", 2, "needs the module 'absent_dependency'"),
        ("run --agent nowhere:agent", 2, "no module 'nowhere'"),
        ("run --agent os:sep", 2, "not an agent"),
        (f"run --agent {AGENT} --refill -1", 1, "refill cannot be -1"),
        (f"run --agent {AGENT} --budget-usd nan", 1, "budget_usd"),
        (f"run --agent {AGENT} --out needy.py/run", 1, "cannot use the store"),
        ("analyze .", 2, "no run at"),
        ("submit frozen.json --store store --nats nats://127.0.0.1:{port}", 1, "malformed"),
        (f"submit --agent {AGENT} --store store --nats nats://127.0.0.1:{{port}}", 1, "NATS"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, code, words, tmp_path, dead_port):
    (tmp_path / "needy.py").write_text("import absent_dependency\n")
    (tmp_path / "frozen.json").write_text('{"dfah_plan_format": 1, "plan": ')

    done = dfah(*arguments.format(port=dead_port).split(), cwd=tmp_path, expect=code)

    [line] = done.stderr.splitlines()
    assert words in line
    assert {path.name for path in tmp_path.iterdir()} <= {"needy.py", "frozen.json", "__pycache__"}


def test_a_missing_nats_server_is_explained(monkeypatch):
    from dfah import ConfigurationError
    from dfah._runtime import private_nats

    monkeypatch.setattr(private_nats.shutil, "which", lambda *_, **__: None)

    with pytest.raises(ConfigurationError, match="apt install nats-server"):
        private_nats.find_nats_server()


@pytest.mark.parametrize("parallelism", [("--concurrency", 4)])
def test_results_that_the_store_cannot_take_are_kept_until_it_can(held):
    blocked = held.out / "packs" / "00000"
    blocked.rename(held.out / "aside")
    blocked.touch()
    held.hold.unlink()

    assert held.process.wait() == 1
    assert "Error: cannot use the store" in held.log.read_text()
    blocked.unlink()
    (held.out / "aside").rename(blocked)
    assert "status=complete" in dfah(*held.command, env=held.env).stdout
    assert len(held.calls()) == 30


def test_a_terminal_gets_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    settings = {"SCRIPT_SLEEP_S": 0.1, "SCRIPT_COST_USD": 0.01, "TERM": "xterm", "COLUMNS": 100}
    command = [*DFAH, "run", "--agent", AGENT, "--out", tmp_path]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment(settings)):
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as output, suppress(OSError):
            while chunk := output.read(4096):
                shown += chunk

    assert b"/12 done, 0 failed, cost $0." in shown
    assert shown.startswith(b"run=")


def test_the_triage_demo_varies_in_every_way(tmp_path):
    from dfah import Replay
    from dfah.demo import triage_agent, triage_suite

    report = Replay(suite=triage_suite, out=tmp_path, concurrency=16).run(triage_agent)

    assert (report.observed_groups, len({case.task for case in report.case_reports})) == (60, 2)
    assert all(report.review_queue_breakdown.values())
    assert report.dar < 1


def test_a_folder_with_other_reports_is_refused_before_any_call(tmp_path):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports" / "mine.pdf").touch()
    env = {"SCRIPT_CALL_LOG": tmp_path / "calls"}

    refused = dfah("run", "--agent", AGENT, "--out", tmp_path, env=env, expect=1)

    assert "reports/mine.pdf" in refused.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["reports"]


def test_a_plan_never_overwrites_its_spec(tmp_path):
    spec = tmp_path / "spec.yaml"
    spec.write_text(f"agent: {AGENT}\n")

    assert "overwrite" in dfah("plan", spec, "-o", spec, expect=1).stderr
    assert spec.read_text() == f"agent: {AGENT}\n"


def test_recite_counts_a_repeated_line_once_and_leaves_out_what_is_missing(tmp_path):
    episodes = [
        ("repeated", 0, "Needs review", []),
        ("repeated", 0, "Needs review", []),
        ("repeated", 1, "no-go", []),
        ("no path", 0, "no-go", None),
        ("no path", 1, "no-go", None),
        (7, 0, None, ["a"]),
        (7, 1, "?", ["a"]),
    ]
    fields = ("model", "task", "case_id", "replay", "decision", "tool_names")
    lines = [json.dumps(dict(zip(fields, ("m", "t", *each), strict=True))) for each in episodes]
    (tmp_path / "recording").write_text("\r\n".join(lines), encoding="utf-8-sig")
    command = ("run", "--agent", "examples.recite:agent", "--replays", 2, "--out", tmp_path / "run")

    report = dfah_json(*command, cwd=REPOSITORY, env={"RECITE_FILE": tmp_path / "recording"})

    assert (report["dar"], report["observed_groups"], report["ineligible_groups"]) == (0.5, 1, 2)


def test_a_run_outlives_a_log_that_cannot_be_written(tmp_path):
    unread, log = os.pipe()
    os.close(unread)
    command = [*DFAH, "run", "--agent", AGENT, "--out", tmp_path]
    subprocess.run(command, stderr=log, env=environment({"SCRIPT_SLEEP_S": 0.05}))
    os.close(log)

    assert dfah_json("verify", tmp_path)["episodes"] == 12


KEEPS_A_FILE_OPEN = """
import atexit, os, sys
from dfah.demo import triage_agent

class Log:
    def __init__(self):
        self.itself, self.file = self, open(f"exit-{os.getpid()}", "w")

log = Log()
atexit.register(lambda: log.file.write(f"aiohttp: {'aiohttp' in sys.modules}"))
"""


def test_an_agents_unclosed_file_is_written_at_the_exit_and_aiohttp_is_never_imported(tmp_path):
    (tmp_path / "logging_agent.py").write_text(KEEPS_A_FILE_OPEN)
    dfah("run", "--agent", "logging_agent:triage_agent", "--workers", 1, cwd=tmp_path)
    assert [file.read_text() for file in tmp_path.glob("exit-*")] == ["aiohttp: False"] * 2


SCORER_WITH_A_LOG = """
log = open("scored", "w")

def logged(answer):
    log.write("x")
    return 1.0
"""


def test_a_scorers_unclosed_file_is_written_at_the_exit(tmp_path):
    (tmp_path / "scoring.py").write_text(SCORER_WITH_A_LOG)
    installed = Path(sys.executable).with_name("dfah")
    command = [installed, "run", "--agent", "dfah.demo:toy_agent", "--scorer", "scoring:logged"]
    subprocess.run(command, cwd=tmp_path, env=environment(), check=True)
    assert (tmp_path / "scored").read_text() == "x" * 6


@pytest.mark.parametrize("settings", [None, {"verbose": True}, lambda: pytest.fail("called")])
def test_the_commands_work_inside_another_click_program(settings):
    host = click.Group(commands={"dfah": cli})
    done = CliRunner().invoke(host, ["dfah", "suites", "--help"], obj=settings)
    assert (done.exit_code, done.exception) == (0, None)


def test_a_script_that_calls_main_has_its_unclosed_file_written(tmp_path):
    script = (
        "import dfah.cli; log = open('log', 'w'); log.write('x'); f = lambda: 0; dfah.cli.main()"
    )
    command = [sys.executable, "-c", script, "suites", "--help"]
    subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, check=True)
    assert (tmp_path / "log").read_text() == "x"
