"""A fleet that is operated through its console, by someone who has only a token."""

import base64
import hmac
import json
import threading

from playwright.sync_api import sync_playwright

import dfah
from support.browser import launch
from support.consoles import READ_TOKEN, TOKEN, console_in_thread, console_process
from support.fleet import Fleet
from support.http_stub import http_stub
from support.ports import free_port
from support.processes import dfah as run_dfah
from support.processes import eventually, start_dfah
from support.scripted import AGENT
from support.tabled import run_table

KEY = b"a key of the webhook"
SECRET = {"DFAH_WEBHOOK_SECRET": f"whsec_{base64.b64encode(KEY).decode()}"}


def test_a_laptop_needs_neither_nats_nor_bucket_keys(nats_url, minio, tmp_path, policy_file):
    settings = {**minio.env, "SCRIPT_COST_USD": 0.25, "SCRIPT_HOLD": tmp_path / "hold"}
    port, secret = free_port(), {"DFAH_CONSOLE_TOKEN": TOKEN}
    laptop = {"DFAH_SERVER": f"http://127.0.0.1:{port}", **secret}
    with Fleet(tmp_path, nats_url, f"s3://dfah/{tmp_path.name}", settings) as fleet:
        services = [fleet.coordinator(), fleet.worker()]
        console, served = console_process(fleet, port=port, env=secret)
        fleet.ready(*services)
        gate = ("--policy", policy_file("min_dar: 1"), "--mode", "blocking", "--name", "gated")
        submit = ("submit", "--agent", AGENT, *gate, "--max-episode-cost-usd", 0.25, "--wait")
        run = f"{served.url}/runs/gated"

        short = run_dfah(*submit, "--budget-usd", 1, env=laptop, expect=1)

        assert short.stdout == f"run={run}\n" and "; record: gated/gates/" in short.stderr
        (tmp_path / "hold").touch()
        log = tmp_path / "resume.log"
        waiting = start_dfah("resume", run, "--budget-usd", 3, "--wait", log=log, env=laptop)
        waiting.log = log
        fleet.processes.append(waiting)
        eventually(lambda: '"progress"' in log.read_text() or " progress " in log.read_text())
        console.kill()
        eventually(lambda: "server_unavailable" in log.read_text(), "the outage to be seen")
        (tmp_path / "hold").unlink()
        console, _ = console_process(fleet, port=port, env=secret)
        assert waiting.wait(60) == 0 and "policy=PASS mode=blocking" in log.read_text()
        client = dfah.Client(served.url, token=TOKEN)
        verified = fleet.json("verify", "gated")["root_sha256"]
        assert client.wait("gated").episode_artifact_root_sha256 == verified
        assert len(fleet.calls()) == len(set(fleet.calls())) == 12

        unserved = client.submit(agent="dfah.demo:toy_agent")
        assert client.status(unserved).reason in ("no_worker", "other_build")
        assert client.cancel(unserved) is True
        assert client.wait(unserved).partial_reason == "the run was cancelled"
        console.terminate()
        assert console.wait(30) == 0 and TOKEN not in console.log.read_text()


def test_workers_that_come_later_get_the_inputs_from_whoever_waits(fleet):
    fleet.coordinator()
    _, served = console_process(fleet)
    waiting = fleet.start("submit", "--agent", AGENT, "--wait", "--server", served.url)
    eventually(lambda: "run=" in waiting.log.read_text(), "the submission")

    fleet.worker(env={"SCRIPT_CASES": 1})

    assert waiting.wait(60) == 0 and len(fleet.calls()) == 12


def is_signed(request):
    headers = request.headers
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + request.body
    expected = base64.b64encode(hmac.digest(KEY, signed, "sha256")).decode()
    return headers["webhook-signature"] == f"v1,{expected}"


def test_a_webhook_outlasts_its_receiver_and_the_coordinator(fleet, policy_file):
    offers, taken, may_answer, is_mended = [], [], threading.Event(), threading.Event()

    def receive(request):
        offers.append(request.headers["webhook-id"])
        may_answer.wait()
        if not is_mended.is_set():
            return request.answer(500)
        taken.append((request.headers["webhook-id"], is_signed(request), json.loads(request.body)))
        return request.answer(204)

    with http_stub(receive) as url:
        hook = ("--webhook", f"{url}/secret-path")
        first = fleet.coordinator(*hook, env=SECRET)
        fleet.worker()
        client = dfah.Client(fleet.store)
        failing = {"agent": AGENT, "name": "gated", "policy": policy_file("min_observed_groups: 9")}
        report = client.wait(client.submit(**failing))
        eventually(lambda: len(offers) >= 2, "the first offers")
        # The receiver has not answered yet, and holds up no run.
        client.wait(client.submit(agent=AGENT, name="plain"))
        may_answer.set()
        eventually(lambda: len(set(offers)) == 3 and offers.count(offers[0]) > 1, "a retry")
        first.kill()
        first.wait()
        second = fleet.coordinator(*hook, env=SECRET)
        fleet.ready(second)
        is_mended.set()
        eventually(lambda: second.log.read_text().count("webhook_sent") == 3, "the messages")
        client.submit(**failing)
        eventually(lambda: '"gated", "event": "run_sealed"' in second.log.read_text())
        client.wait(client.submit(agent=AGENT, name="last"))
        eventually(lambda: second.log.read_text().count("webhook_sent") >= 4, "the last message")

    told = {(body["data"]["run"], body["type"]): body["data"] for *_, body in taken}
    assert len(taken) == 4 and {each[:2] for each in taken} == {(each, True) for each in offers}
    assert told.keys() == {("gated", "run.gate_failed")} | {
        (run, "run.sealed") for run in ("gated", "plain", "last")
    }
    assert told["gated", "run.gate_failed"]["root_sha256"] == report.episode_artifact_root_sha256
    assert "observed_groups" in told["gated", "run.gate_failed"]["summary"]["missed_limits"]
    assert "secret-path" not in first.log.read_text() + second.log.read_text()


def test_a_browser_signs_in_and_another_site_cannot_use_its_session(tmp_path):
    run_table(tmp_path / "done", {"case": [("yes", "a")] * 2})
    with (
        console_in_thread(tmp_path, token=TOKEN, read_token=READ_TOKEN) as served,
        http_stub(
            lambda request: request.answer(200, form, [("Content-Type", "text/html")])
        ) as site,
        sync_playwright() as playwright,
    ):
        cancel = f"{served.url}/api/runs/done/cancel"
        form = f'<form method="post" action="{cancel}"><button>Go</button></form>'.encode()
        page = launch(playwright).new_page()
        page.goto(link := f"{served.url}/runs/done?q=a%20b")

        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        assert "does not know" in page.get_by_role("alert").inner_text()
        page.get_by_label("Token").fill(TOKEN)
        with page.expect_navigation(url=link) as arrival:
            page.keyboard.press("Enter")

        assert arrival.value.status != 401 and page.evaluate("document.cookie") == ""
        page.goto(site)
        with page.expect_navigation() as posted:
            page.get_by_role("button").click()
        assert posted.value.json()["error"] == "cross_site"
        page.goto(f"{served.url}/api/runs")
        assert page.evaluate(f"fetch('{cancel}', {{method: 'POST'}}).then(r => r.status)") == 200
        page.evaluate("fetch('/sign-out', {method: 'POST'}).then(r => r.status)")
        assert page.goto(link).status == 401
