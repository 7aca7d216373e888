"""A command that plays nothing says so, and --fresh plays the run again."""

import json
import os
from pathlib import Path

import pytest

import dfah
from support.runs import replay
from support.scripted import answer, make_agent

pytestmark = pytest.mark.slow
TOY = ("run", "--agent", "dfah.demo:toy_agent")
REUSED = "nothing was played: these results are from "


def counting_agent(calls):
    return make_agent(lambda case, context: calls.append(case) or answer(case, context))


def reuse_of(report):
    return [each for each in report.warnings if each.startswith(REUSED)]


def test_a_reused_run_has_the_date_of_its_results_even_under_a_new_policy(tmp_path, capsys):
    agent = counting_agent(calls := [])

    first, again = replay(agent, tmp_path), replay(agent, tmp_path)
    gated = replay(agent, tmp_path, gate=dfah.GatePolicy(min_dar=1), mode="blocking")

    assert len(calls) == 6
    assert reuse_of(first) == []
    assert f"{first.created_at:%Y-%m-%d %H:%M:%S} UTC" in reuse_of(again)[0]
    assert gated.report_id != first.report_id
    assert reuse_of(gated) == reuse_of(again)
    assert capsys.readouterr().err.count(REUSED) == 2
    assert REUSED in dfah.report.render_html(gated)


def test_a_run_that_a_higher_budget_continues_is_not_called_reused(tmp_path):
    agent = make_agent(lambda case, context: answer(case, context, cost_usd=1))

    def run(budget):
        return replay(agent, tmp_path, budget_usd=budget, estimated_max_episode_cost_usd=1)

    assert [bool(reuse_of(run(budget))) for budget in (3, 4, 6)] == [False, True, False]


def test_fresh_plays_again_and_keeps_each_earlier_run_and_the_users_files(tmp_path):
    agent, out = counting_agent(calls := []), tmp_path / "run"
    reports = [replay(agent, out, fresh=True)]
    (out / "mine.txt").write_text("mine")

    reports += [replay(agent, out, fresh=True) for _ in range(2)]

    assert len(calls) == 18
    assert not any(map(reuse_of, reports))
    assert replay(agent, out).report_id == reports[-1].report_id
    assert (out / "mine.txt").exists()
    kept = {dfah.Report.from_json(folder).report_id for folder in tmp_path.iterdir()}
    assert kept == {each.report_id for each in reports}
    assert len(kept) == 3


def test_fresh_in_the_working_directory_keeps_the_earlier_run_inside_it(command):
    command(*TOY, "--out", ".")
    command(*TOY, "--out", ".", "--fresh", "--replays", 2)

    (earlier,) = Path().glob("earlier.*")
    assert dfah.Report.from_json(earlier).replays_requested == 3
    assert dfah.Report.from_json(".").replays_requested == 2


def test_the_same_command_and_resume_find_the_fresh_run_and_do_not_play_it_again(command):
    first, fresh, again = (command(*TOY, *flags, "--json") for flags in ([], ["--fresh"], []))
    name = min(os.listdir(".dfah/runs"))
    resumed = command("resume", f".dfah/runs/{name}", "--json")

    ids = [json.loads(each.stdout)["report_id"] for each in (first, fresh, again, resumed)]
    assert ids[0] != ids[1] == ids[2] == ids[3]
    assert [REUSED in each.stderr for each in (first, fresh, again, resumed)] == [0, 0, 1, 1]
    assert ids[1] in command("verify", name).stdout


def test_a_submitted_name_stands_for_its_newest_run(fleet, command, monkeypatch):
    fleet.coordinator()
    fleet.worker()
    monkeypatch.setenv("DFAH_STORE", fleet.store)
    words = (
        "submit",
        "--agent",
        "support.scripted:agent",
        "--nats",
        fleet.env["DFAH_NATS"],
        "--name",
        "n",
    )

    first, again, fresh, last = (
        command(*words, *flags, "--wait", "--json") for flags in ([], [], ["--fresh"], [])
    )

    ids = [json.loads(each.stdout)["report_id"] for each in (first, again, fresh, last)]
    assert ids[0] == ids[1] != ids[2] == ids[3]
    assert [REUSED in each.stderr for each in (first, again, fresh, last)] == [0, 1, 0, 1]
    assert REUSED in command(*words, "--refill", 1).stderr
    assert "n.fresh-2" in command("manifest", "show", "n").stderr
    by_path = command("verify", f"{fleet.store}/n")
    assert ids[0] in by_path.stdout
    assert "has been played afresh since" in by_path.stderr


def test_a_name_that_is_not_utf8_gets_one_line(command):
    refusal = command(*TOY, "--out", os.fsdecode(b"caf\xe9"), expect=1)

    assert refusal.stderr == "Error: --out is not valid UTF-8 (caf\\xe9); use another name\n"
    assert os.listdir() == []


def test_a_name_that_no_store_has_is_refused_with_where_it_was_sought(command, tmp_path):
    refusal = command("verify", "absent", "--store", tmp_path / "store", expect=2)

    assert f"there is no run at {tmp_path}/store/absent" in refusal.stderr
