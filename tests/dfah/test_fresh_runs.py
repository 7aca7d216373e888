"""A command that plays nothing says so, and --fresh plays the run again."""

import json
import os
from contextlib import nullcontext
from pathlib import Path

import pytest

import dfah
from dfah_storage.directory import DirectoryStore
from dfah_storage.lock import hold_run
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
    mine = [out / "mine.txt", out / "claims/2026/march.csv", out / "transcripts/call.txt"]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")

    reports += [replay(agent, out, fresh=True) for _ in range(2)]

    assert len(calls) == 18
    assert not any(map(reuse_of, reports))
    assert replay(agent, out).report_id == reports[-1].report_id
    assert all(map(Path.exists, mine))
    kept = {dfah.Report.from_json(folder).report_id for folder in tmp_path.iterdir()}
    assert kept == {each.report_id for each in reports}
    assert len(kept) == 3


def files_under(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


@pytest.mark.parametrize("state", ["foreign", "unfinished", "damaged", "locked"])
def test_fresh_moves_nothing_but_a_sealed_run(tmp_path, state):
    agent, out = counting_agent(calls := []), tmp_path / "run"
    replay(agent, out)
    seal = max((out / "journal").iterdir())
    if state == "unfinished":
        seal.unlink()
    elif state != "locked":
        (spoilt := seal if state == "damaged" else out / "plan.json").unlink()
        spoilt.write_text('{"mine": true}')
    before = files_under(tmp_path)

    lock = hold_run(DirectoryStore(out)) if state == "locked" else nullcontext()
    with lock, pytest.raises(dfah.DFAHError):
        replay(agent, out, fresh=True)

    assert files_under(tmp_path) == before
    assert len(calls) == 6


@pytest.mark.parametrize("piece", ["packs", "journal", "plan.json"])
def test_a_move_that_was_cut_short_is_finished_into_the_same_folder(tmp_path, monkeypatch, piece):
    agent, out, renames = counting_agent([]), tmp_path / "run", os.renames
    first = replay(agent, out)

    def until_the_piece(old, new):
        if old.name == piece:
            raise OSError("cut short")
        renames(old, new)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="cut short"):
        patch.setattr(os, "renames", until_the_piece)
        replay(agent, out, fresh=True)
    replay(agent, out, fresh=True)

    (earlier,) = tmp_path.glob("run.*")
    assert dfah.Report.from_json(earlier).report_id == first.report_id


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

    Path("spec.yaml").write_text("fresh: true")
    assert "n.fresh-3" in command(*words, "spec.yaml").stdout
    assert "give --fresh" in command("plan", "spec.yaml", *words[1:3], "-o", "plan").stderr
    assert "belongs to a fleet" in (
        command(*TOY, "--out", f"{fleet.store}/n", "--fresh", expect=1).stderr
    )


def test_a_name_that_is_not_utf8_gets_one_line(command):
    refusal = command(*TOY, "--out", os.fsdecode(b"caf\xe9"), expect=1)

    assert refusal.stderr == "Error: --out is not valid UTF-8 (caf\\xe9); use another name\n"
    assert os.listdir() == []


def test_a_name_that_no_store_has_is_refused_with_where_it_was_sought(command, tmp_path):
    refusal = command("verify", "absent", "--store", tmp_path / "store", expect=2)

    assert f"there is no run at {tmp_path}/store/absent" in refusal.stderr
