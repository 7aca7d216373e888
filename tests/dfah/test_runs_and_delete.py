"""`dfah runs`, `status` and `delete` on runs in a directory."""

import json
import shutil

import msgspec
import pytest

from dfah._loops import run_blocking
from dfah_coordinator.runs.service import RunService
from dfah_storage.directory import DirectoryStore
from support.processes import TESTS
from support.runs import replay, snapshot
from support.scripted import answer, make_agent

pytestmark = pytest.mark.slow


async def fails(_case, _context):
    raise TypeError


@pytest.fixture
def store(run, tmp_path):
    replay(make_agent(fails, cases=2), tmp_path / "failed", replays=2)
    return tmp_path


def listed(command, store, *filters):
    found = json.loads(command("runs", "--store", store, "--json", *filters).stdout)
    return {each["run"].rpartition("/")[2]: each for each in found}


def test_a_listing_gives_the_figures_of_status_and_reads_no_pack(command, store, policy_file):
    command("gate", store / "run", policy_file("min_dar: 0.99"), expect=1)
    statuses = {
        name: json.loads(command("status", store / name, "--json").stdout)
        for name in ("run", "failed")
    }
    gated, unusable = (command("status", store / name).stdout for name in statuses)
    for name in statuses:
        shutil.rmtree(store / name / "packs")

    assert listed(command, store) == statuses
    _, first, second = (
        line.split() for line in command("runs", "--store", store).stdout.splitlines()
    )
    assert first[-7:-4] == ["4/4", "0.875", "0.875"] and first[-2] == "failed"
    assert second[-6:-3] == ["0/2", "-", "-"] and statuses["failed"]["progress"]["failed"] == 4
    assert "4/4 cases eligible, DAR=0.875" in gated and "0.875 (limit 0.99)" in gated
    assert "0/2 cases eligible, so nothing was measured" in unusable
    for filters, names in {
        ("--verdict", "failed"): ["run"],
        ("--verdict", "none", "--state", "sealed", "--suite", "SCRIPT"): ["failed"],
        ("--since", "2020-01-01"): ["run", "failed"],
        ("--since", "2999-01-01"): [],
        ("--agent", "another"): [],
        ("--state", "waiting"): [],
    }.items():
        assert list(listed(command, store, *filters)) == names


def test_a_second_listing_sees_a_new_budget_a_verdict_and_a_replaced_run(
    command, tmp_path, policy_file
):
    async def paid(case, context):
        return answer(case, context, cost_usd=0.1)

    def listing():
        (found,) = run_blocking(service.statuses(DirectoryStore(store), pytest.fail))
        alone = json.loads(command("status", store / "run", "--json").stdout)
        assert json.loads(msgspec.json.encode(found)) == alone
        return found

    service, store, agent = RunService(), tmp_path / "store", make_agent(paid, cases=40)
    limits = {"replays": 2, "concurrency": 1, "estimated_max_episode_cost_usd": 0.1}
    for budget in (0.4, 7):
        replay(agent, store / "run", budget_usd=budget, **limits)
        assert listing().progress.budget_usd == listing().progress.budget_usd == budget
    command("gate", store / "run", policy_file("min_dar: 0.5"), expect=1)
    assert listing().summary.verdict == "failed"
    shutil.rmtree(store / "run")
    replay(make_agent(paid, cases=3), store / "run", replays=2)
    assert listing().summary.planned_cases == 3


def test_a_damaged_run_is_named_and_can_be_deleted(command, store):
    (store / "failed/journal/00000001.json").write_text("{")

    done = command("runs", "--store", store)
    command("delete", "failed", "--store", store)

    assert "failed: journal/00000001.json" in done.stderr and "4/4" in done.stdout
    assert not (store / "failed").exists() and list(listed(command, store)) == ["run"]


def test_an_earlier_pass_does_not_stand_in_for_a_damaged_verdict(command, run, policy_file):
    command("gate", run, policy_file("min_dar: 0.5"))
    passed = set((run / "gates").iterdir())
    command("gate", run, policy_file("min_dar: 0.99"), expect=1)
    (failed,) = set((run / "gates").iterdir()) - passed
    failed.write_text("{")

    assert list(listed(command, run.parent, "--verdict", "damaged")) == ["run"]
    assert "verdict: damaged" in command("status", run).stdout


def test_a_run_whose_report_is_unwritten_shows_what_it_waits_for(command, run):
    shutil.rmtree(run / "reports")

    assert "waiting (no_process)" in command("runs", "--store", run.parent).stdout


@pytest.mark.parametrize("path", ["link", "run/packs/.."])
def test_delete_follows_a_path_to_the_run_itself(command, run, path):
    (run.parent / "link").symlink_to(run)

    command("delete", run.parent / path, "--wait-s", "nan", expect=2)
    command("delete", run.parent / path)

    assert not run.exists()


def test_delete_removes_the_run_and_nothing_else(command, store):
    run, elsewhere = store / "run", store / "elsewhere"
    shutil.move(store / "failed", run / "inner")
    shutil.copytree(run / "claims", elsewhere)
    (run / "transcripts").symlink_to(elsewhere)
    for name in ("report.html", "packs/mine.txt", "gates/policy.json"):
        (run / name).parent.mkdir(exist_ok=True)
        (run / name).write_text("mine")
    others = snapshot(run / "inner") | snapshot(elsewhere)

    kept = json.loads(command("delete", run, "--json").stdout)["kept"]

    outside = [key for key in kept if not key.startswith("inner/")]
    assert outside == ["gates/policy.json", "packs/mine.txt", "report.html", "transcripts"]
    assert snapshot(run / "inner") | snapshot(elsewhere) == others
    assert not (run / "plan.json").exists() and not (run / "journal").exists()


def test_delete_refuses_what_is_not_a_run(command, store):
    (store / "project").mkdir()
    (store / "project/plan.json").write_text('{"format": 1, "mine": true}')
    shutil.copytree(TESTS / "data/dfah-bench-runs/varying", store / "bench")
    before = snapshot(store)

    for target in (store, store / "project", store / "bench", store / "absent"):
        assert "nothing was deleted" in command("delete", target, expect=2).stderr

    assert snapshot(store) == before and not (store / "absent").exists()


USERS_REPORT = "reports/3f2b8c1e-9a4d-4e7b-8c2a-1d5e6f7a8b9c.json"


@pytest.mark.parametrize("key", ["journal/20260101.json", "claims/20260101/1.2", USERS_REPORT])
def test_a_users_file_with_a_name_like_ours_is_left_to_them(command, store, wavering_agent, key):
    (file := store / "mine" / key).parent.mkdir(parents=True)
    file.write_text('{"customer": "acme"}')

    with pytest.raises(Exception, match=rf"holds {key} .* move that file away$"):
        replay(wavering_agent, store / "mine", replays=2)
    assert "nothing was deleted" in command("delete", store / "mine", expect=2).stderr
    file.rename(store / "kept.json")

    assert replay(wavering_agent, store / "mine", replays=2).status == "complete"


@pytest.mark.parametrize("key", [USERS_REPORT, f"packs/00001/{'0' * 64}.zst"])
def test_late_packs_and_claims_are_cleared_only_if_no_other_file_would_go(command, run, key):
    late = run.with_name("late")
    for folder in ("packs", "claims"):
        shutil.copytree(run / folder, late / folder)
    (file := late / key).parent.mkdir()
    file.write_text('{"customer": "acme"}')
    before = snapshot(late)

    command("delete", late, expect=2)
    assert snapshot(late) == before
    file.unlink()
    command("delete", late)

    assert not snapshot(late)


def test_a_foreign_file_is_named_before_those_of_a_damaged_run(run, wavering_agent):
    (run / "plan.json").unlink()
    (run / "reports/notes.txt").write_text("mine")

    with pytest.raises(Exception, match=r"holds reports/notes.txt .* move that file away$"):
        replay(wavering_agent, run, replays=2)


def test_delete_clears_a_journal_entry_that_came_late(command, run, wavering_agent):
    stored = (entry := run / "journal/00000001.json").read_bytes()
    command("delete", run)
    entry.parent.mkdir(parents=True)
    entry.write_bytes(stored)

    with pytest.raises(Exception, match="clear it with `dfah delete`"):
        replay(wavering_agent, run, replays=2)
    command("delete", run)

    assert replay(wavering_agent, run, replays=2).status == "complete"


def test_an_earlier_reports_verdict_is_shown_unless_its_run_was_deleted(
    command, tmp_path, policy_file
):
    async def paid(case, context):
        return answer(case, context, cost_usd=0.1)

    run, agent = tmp_path / "run", make_agent(paid, cases=4)
    limits = {"replays": 2, "estimated_max_episode_cost_usd": 0.1}
    replay(agent, run, budget_usd=0.4, **limits)
    command("gate", run, policy_file("min_dar: 0.5"), expect=1)
    replay(agent, run, budget_usd=7, **limits)
    assert "as recorded for" in command("analyze", run).stdout

    # Another run takes the name, and the record that lands is dated after that run began.
    replay(agent, tmp_path / "next", budget_usd=7, **limits)
    command("gate", run, policy_file("min_dar: 0.6"))
    (run / "gates").rename(tmp_path / "next/gates")
    command("delete", run)
    (tmp_path / "next").rename(run)

    assert "as recorded for" not in command("analyze", run).stdout


def test_an_interrupted_deletion_keeps_the_name_until_it_is_finished(command, run, wavering_agent):
    (run / ".deleting").write_text("1")
    (run / "journal/00000000.json").unlink()

    with pytest.raises(Exception, match="is being deleted"):
        replay(wavering_agent, run, replays=2)
    command("delete", run)

    assert replay(wavering_agent, run, replays=2).status == "complete"
