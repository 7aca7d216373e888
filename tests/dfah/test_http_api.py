"""The routes, and the client and the commands over them. No fleet plays these runs."""

import json
import shutil
from datetime import date

import jsonschema
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import dfah
from dfah._loading.runs import load_fleet_run
from dfah.cli import cli
from dfah_protocol.formats.plan import Imported
from dfah_storage.frozen_plans import encode_frozen_plan
from support.consoles import TOKEN, console_in_thread
from support.http_stub import http_stub
from support.runs import snapshot
from support.tabled import run_table

AGENT = "dfah.demo:toy_agent"
BUDGET = {"budget_usd": 1, "max_episode_cost_usd": 0.1}
ODD_NAME = "a <b> 100% é?#"
TABLE = {"a": [("yes", "ab"), ("no", "a")], "b": [("yes", "a")] * 2, "c": [(None, "")] * 2}


def prepared(**options):
    return load_fleet_run(None, {"agent": AGENT, **options}).prepared


def plan(**options):
    return encode_frozen_plan(prepared(**options))


def invoke(*arguments, **env):
    return CliRunner().invoke(cli, list(map(str, arguments)), env=env)


@pytest.fixture(scope="module")
def sealed(tmp_path_factory):
    store = tmp_path_factory.mktemp("sealed")
    run_table(store / ODD_NAME, TABLE)
    with pytest.raises(dfah.GateViolationError):
        run_table(store / "gated", TABLE, gate=dfah.GatePolicy(min_dar=1), mode="blocking")
    shutil.copytree(store / "gated", store / "damaged")
    (store / "damaged/plan.json").write_text("{")
    with console_in_thread(store) as served:
        yield store, served


@pytest.fixture
def capped(tmp_path):
    with console_in_thread(tmp_path, max_plan_mb=1, max_episodes=20, max_budget_usd=2) as served:
        yield served


def test_every_answer_is_as_the_document_says(sealed, capped):
    served = sealed[1]
    document = served.get("/api/openapi.json").json
    answers = [
        ("get", "", served.get("/api/runs")),
        ("get", "/{name}", served.get("/api/runs/gated")),
        ("get", "/{name}", served.get("/api/runs/none")),
        ("get", "/{name}/report", served.get("/api/runs/gated/report")),
        ("post", "", capped.post("/api/runs?name=new", plan(**BUDGET))),
        ("get", "/{name}/report", capped.get("/api/runs/new/report")),
        ("post", "/{name}/resume", capped.post("/api/runs/new/resume", b'{"refill": 1}')),
        ("post", "/{name}/cancel", capped.post("/api/runs/new/cancel")),
    ]

    for method, path, answer in answers:
        responses = document["paths"][f"/api/runs{path}"][method]["responses"]
        described = responses.get(str(answer.status), responses["default"])
        schema = described["content"]["application/json"]["schema"]
        jsonschema.validate(answer.json, schema | {"components": document["components"]})
    assert "\\Z" not in json.dumps(document)
    assert [answer.status for *_, answer in answers] == [200, 200, 404, 200, 200, 200, 200, 200]
    assert {(method, f"/api/runs{path}") for method, path, _ in answers} == {
        (method, path) for path, methods in document["paths"].items() for method in methods
    }


def test_the_client_tells_the_same_through_a_server_as_in_the_store(sealed, capsys):
    store, served = sealed
    near, far = dfah.Client(store), dfah.Client(served.url + "/")

    for here, there in zip(near.runs(), far.runs(), strict=True):
        assert replace(there, run=here.run) == here
        assert far.status(there.run) == there
        ours, theirs = near.report(here.run), far.report(there.run)
        assert theirs.to_json() == ours.to_json() and theirs.dar == 0.75
        assert theirs.warnings == ours.warnings != []
        assert ours.artifacts_verified and not theirs.artifacts_verified
    assert capsys.readouterr().err.count("damaged: plan.json is damaged") == 2
    for client in (near, far):
        assert [each.run[-5:] for each in client.runs(verdict="failed")] == ["gated"]
        assert client.runs(since=date(2999, 1, 1)) == client.runs(state="running") == []
        assert client.cancel("gated") is False
        with pytest.raises(dfah.GateViolationError, match="min_dar|dar"):
            client.wait("gated")
        with pytest.raises(FileNotFoundError):
            client.status("none")
        with pytest.raises(dfah.ArtifactError, match="plan.json"):
            client.report("damaged")
        with pytest.raises(dfah.ConfigurationError, match="is a local run"):
            client.resume("gated")


def test_changed_evidence_gives_no_report(sealed, tmp_path):
    run = shutil.copytree(sealed[0] / "gated", tmp_path / "run")
    with console_in_thread(tmp_path) as served:
        assert served.get("/api/runs/run/report").status == 200
        next(run.glob("packs/*/*")).unlink()

        assert served.get("/api/runs/run/report").refusal == (409, "damaged")


@pytest.mark.parametrize("query", ["verdit=failed", "state=done", "since=soon", "agent=a&agent=b"])
def test_a_filter_that_is_not_understood_is_refused(sealed, query):
    assert sealed[1].get(f"/api/runs?{query}").refusal == (400, "invalid")
    assert len(sealed[1].get("/api/runs?since=2020-01-01").json["runs"]) == 2


def test_only_a_frozen_plan_within_the_caps_is_taken(capped, tmp_path):
    good = prepared(**BUDGET)

    def changed(part, **fields):
        parts = vars(good) | {part: replace(getattr(good, part), **fields)}
        return encode_frozen_plan(type(good)(**parts))

    refusals = {
        json.dumps({"agent": AGENT, "suite": "suite.yaml"}).encode(): "must be a frozen plan",
        b"": "must be a frozen plan",
        plan(**BUDGET)[:-40]: "malformed",
        plan(**BUDGET).replace(b'"seed":42', b'"seed":43'): "edited",
        b'{"agent":"os:system",' + plan(**BUDGET)[1:]: "unknown field `agent`",
        changed("plan", case_ids=("x",) * good.plan.groups): "not one that `dfah plan` writes",
        changed("plan", imported=Imported((), ())): "not one that `dfah plan` writes",
        changed("controls", waits_for_round=True): "not one that `dfah plan` writes",
        changed("controls", policy={"min_dar": 2}): "min_dar",
        changed("controls", refill=10**6): "refill",
        changed("controls", reservation_micros=0): "a budget needs",
        plan(): "has no budget, and this console allows at most $2",
        plan(**BUDGET | {"budget_usd": 2.01}): "a budget of $2.01",
        plan(budget_usd=2, max_episode_cost_usd=0.01, replays=11): "takes at most 20",
    }

    for body, reason in refusals.items():
        answer = capped.post("/api/runs", body)
        assert answer.refusal == (400, "invalid") and reason in answer.json["message"]
    for name in ("../up", ".open", "a%2Fb"):
        assert capped.post(f"/api/runs?name={name}", plan(**BUDGET)).refusal == (400, "invalid")
    assert capped.post("/api/runs", iter([b" " * 1000_001])).refusal == (413, "too_large")
    assert snapshot(tmp_path) == {}
    assert capped.post("/api/runs", b"\xef\xbb\xbf" + plan(**BUDGET)).status == 200


def test_a_refusal_reaches_a_client_that_has_much_to_upload(capped, tmp_path_factory):
    suite = dfah.demo.toy_agent.suite
    cases = [dfah.Case(case_id=f"c{n}", input="x" * 500_000) for n in range(10)]
    file = tmp_path_factory.mktemp("large") / "suite.json"
    file.write_text(suite.model_copy(update={"cases": cases}).model_dump_json())

    with pytest.raises(dfah.ConfigurationError, match="over the 1 MB"):
        dfah.Client(capped.url).submit(agent=AGENT, suite=file)


def test_a_resume_keeps_to_the_caps(capped):
    client = dfah.Client(capped.url)
    run = client.submit(agent=AGENT, name="run", **BUDGET)

    with pytest.raises(dfah.ConfigurationError, match="allows at most"):
        client.resume(run, budget_usd=3)
    for body in (b'{"agent": "a:b"}', b'{"budget_usd": -1}', b"[", b'{"refill": 1.5}'):
        assert capped.post("/api/runs/run/resume", body).refusal == (400, "invalid")
    assert client.status(run).progress.budget_usd == 1
    assert client.resume(run, budget_usd=2) is True
    assert client.status(run).progress.budget_usd == 2
    with pytest.raises(TimeoutError, match="waits for a coordinator"):
        client.wait(run, timeout_s=1)


def test_a_name_stands_for_the_newest_run_and_an_address_for_one(capped):
    client = dfah.Client(capped.url)
    first, same, second = (
        client.submit(agent=AGENT, name="nightly", fresh=fresh, **BUDGET)
        for fresh in (False, False, True)
    )

    assert first == same == f"{capped.url}/runs/nightly" and second == f"{first}.fresh-2"
    assert client.status(first).run == first and client.status("nightly").run == second
    assert "played afresh" in invoke("status", "nightly", "--server", capped.url).stderr
    assert capped.post("/api/runs/nightly/cancel").json["run"] == "nightly"
    with pytest.raises(dfah.ConfigurationError, match="differs in replays"):
        client.submit(agent=AGENT, name="nightly", replays=2, **BUDGET)


def test_a_status_follows_a_run_that_took_the_name_of_a_deleted_one(capped, tmp_path):
    client = dfah.Client(capped.url)
    before = client.status(client.submit(agent=AGENT, name="run", **BUDGET))
    assert invoke("delete", tmp_path / "run").exit_code == 0

    after = client.status(client.submit(agent=AGENT, name="run", replays=2, **BUDGET))

    assert (before.progress.planned, after.progress.planned) == (6, 4)


def test_a_command_never_guesses_between_a_server_and_a_store(sealed, tmp_path):
    store, served = sealed
    both = {"DFAH_SERVER": served.url, "DFAH_STORE": str(tmp_path)}

    assert "not both" in invoke("runs", **both).stderr
    assert "gated" in invoke("runs", "--server", served.url, **both).stdout
    assert "no runs" in invoke("runs", "--store", tmp_path, **both).stdout
    assert f"run={store}" in invoke("status", store / "gated", **both).stdout
    assert "give that console as --server" in invoke("status", f"{served.url}/runs/gated").stderr
    assert "is not a run of" in invoke("cancel", store / "gated", "--server", served.url).stderr
    assert invoke("status", "none", "--server", served.url).exit_code == 2
    assert "Or give --server" in invoke("submit", "--agent", AGENT).stderr


def test_what_is_no_console_is_said_to_be_none(dead_port):
    seen = []

    def redirect(request):
        seen.append(request.path)
        request.answer(302, b"<html>", [("Location", "/login")])

    with http_stub(redirect) as url, pytest.raises(dfah.ConfigurationError, match="answered 302"):
        dfah.Client(f"{url}/dfah", token=TOKEN).runs()
    lost = invoke("submit", "--agent", AGENT, "--server", f"http://127.0.0.1:{dead_port}")

    assert seen == ["/dfah/api/runs"]
    assert "does not answer: Connection refused" in lost.stderr and "--name " in lost.stderr
    assert "must be a URL" in invoke("runs", "--server", f"127.0.0.1:{dead_port}").stderr
    assert "hunter2" not in invoke("runs", "--server", "http://me:hunter2@127.0.0.1:1").output
