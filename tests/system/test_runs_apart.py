"""One run's trouble is its own, with real processes, NATS and MinIO."""

import asyncio
import json
import resource
from pathlib import Path

from dfah_storage.locations import open_store
from support.fleet import Fleet
from support.judge import stored_packs
from support.probes import get, samples
from support.processes import dfah, eventually, start_dfah
from support.scripted import AGENT, make_suite, read_calls

LISTEN = ("--listen", "127.0.0.1:0")
LEAKY_AGENT = """
import os
from support.scripted import answer, make_agent

async def play(case, context):
    try:
        while True:
            os.open(os.devnull, os.O_RDONLY)
    except OSError:
        return answer(case, context)

agent = make_agent(play, cases=4)
"""


def event(process, name):
    def find():
        lines = [line for line in process.log.read_text().splitlines() if f'"{name}"' in line]
        return lines and json.loads(lines[0])

    return eventually(find, name)


def metric(process, name):
    answer = get(event(process, "listening")["port"], "/metrics")
    return answer.status == 200 and samples(answer.text).get(name)


def test_an_unwritable_run_and_a_wrong_store_hold_up_nobody_else_and_are_named(fleet, command):
    def status(name):
        return json.loads(command("status", name, "--store", fleet.store, "--json").stdout)

    policy = fleet.folder / "policy.yaml"
    policy.write_text("min_observed_groups: 5")
    wrong = fleet.worker("--store", fleet.folder / "elsewhere", *LISTEN)
    coordinator = fleet.coordinator(*LISTEN)
    sick = Path(fleet.submit("--name", "sick"))
    # A file in the folder's place stops the superuser too.
    (sick / "packs").touch()
    eventually(lambda: status("sick")["reason"] == "wrong_store", "the wrong store")
    worker = fleet.worker("--concurrency", 2)
    eventually(lambda: status("sick")["reason"] == "store", "the unwritable run")
    paid = len(fleet.calls())

    fleet.submit("--name", "healthy", "--policy", policy)

    eventually(lambda: status("healthy")["state"] == "sealed", "the healthy run")
    assert paid <= 6 and len(fleet.calls()) == paid + 12
    assert {each["worker"]: each["reason"] for each in status("sick")["unable_workers"]} == {
        event(wrong, "worker_ready")["worker"]: "wrong_store",
        event(worker, "worker_ready")["worker"]: "store",
    }
    eventually(lambda: "wrong_store" in get(event(wrong, "listening")["port"], "/readyz").text)
    eventually(lambda: metric(wrong, 'dfah_worker_obstacle{reason="wrong_store"}'))
    for name in (
        'dfah_run_waiting_reason{reason="store",run="sick"}',
        'dfah_unable_workers{reason="wrong_store"}',
        'dfah_run_gate_failed{mode="shadow",run="healthy"}',
    ):
        eventually(lambda name=name: metric(coordinator, name) == 1, name)
    assert "is 4 (limit >=5)" in event(coordinator, "gate_failed")["cause"]
    (sick / "packs").unlink()
    eventually(lambda: status("sick")["state"] == "sealed", "the mended run")
    assert status("sick")["summary"]["eligible_cases"] == 4 and len(fleet.calls()) == 24
    worker.terminate()
    assert event(worker, "worker_draining")["running_episodes"] == 0


def test_an_open_run_in_a_bucket_is_deleted_and_its_name_used_again(
    nats_server, bucket, tmp_path, command
):
    hold, store = tmp_path / "hold", open_store(bucket.url)
    hold.touch()
    env = {"SCRIPT_HOLD": hold, "SCRIPT_FREE_CALLS": 3}
    with Fleet(tmp_path, nats_server.url, bucket.url, env) as fleet:
        fleet.coordinator()
        fleet.worker("--concurrency", 2)
        run = fleet.submit("--name", "run")
        eventually(lambda: len(fleet.calls()) == 5 and stored_packs(run), "a held run")
        asyncio.run(store.create("run-2/plan.json", b"another's"))

        command("delete", run, "--wait-s", 0)

        assert asyncio.run(store.keys("")) == ["run-2/plan.json"]
        assert fleet.submit("--name", "run") == run
        hold.unlink()
        assert fleet.report(run)["status"] == "complete"
        assert len(fleet.calls()) == 5 + 12


def test_results_are_stored_after_the_agent_has_leaked_every_descriptor(tmp_path):
    (tmp_path / "leaky.py").write_text(LEAKY_AGENT)

    done = dfah(
        *("run", "--agent", "leaky:agent", "--out", tmp_path / "run", "--concurrency", 1),
        cwd=tmp_path,
        expect=None,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )

    assert "run out of file descriptors" in done.stderr and "Traceback" not in done.stderr
    assert stored_packs(str(tmp_path / "run"))


def test_a_study_ends_and_says_why_when_one_of_its_runs_is_removed(tmp_path):
    hold, calls, log = tmp_path / "hold", tmp_path / "calls", tmp_path / "log"
    hold.touch()
    (tmp_path / "suite.json").write_text(make_suite().model_dump_json())
    spec = {"suite": "suite.json", "variants": dict.fromkeys("ab", AGENT), "replays": 2}
    (tmp_path / "s.json").write_text(json.dumps(spec))
    env = {"SCRIPT_HOLD": hold, "SCRIPT_CALL_LOG": calls}
    arguments = ("s.json", "--out", "out", "--concurrency", 8)
    study = start_dfah("study", *arguments, log=log, cwd=tmp_path, env=env)
    try:
        eventually(lambda: len(read_calls(calls)) == 8 or study.poll(), "the held episodes")
        (tmp_path / "out/runs/s.b").rename(tmp_path / "removed")
        hold.unlink()

        assert study.wait(60) == 1
    finally:
        study.kill()
    assert "s.b was deleted" in log.read_text() and "Traceback" not in log.read_text()
    assert stored_packs(str(tmp_path / "out/runs/s.a"))
