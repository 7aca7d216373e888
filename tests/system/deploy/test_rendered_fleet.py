"""The chart's own commands and variables, as processes against a real NATS and MinIO."""

import json
import re
import subprocess
from urllib.parse import urlsplit

import pytest

from support.charts import CHART, Kubelet, name_of, one, program, render
from support.consoles import READ_TOKEN, TOKEN, Served
from support.minio_server import ACCESS_KEY, SECRET_KEY
from support.nats_server import configured_nats
from support.probes import answered, get, samples
from support.processes import TESTS, dfah, dfah_json, eventually
from support.scripted import AGENT, read_calls

EPISODES, SLOTS, FREE_CALLS = 60, 4, 8
SECRETS = {
    "store": {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY},
    "nats": {"token": "a-nats-token\n"},
    "shadow": {"token": "a-bearer-token"},
    "console": {"token": TOKEN, "reader": READ_TOKEN},
}


def values_for(folder, nats, minio, bucket):
    script = {
        "PYTHONPATH": TESTS,
        "SCRIPT_CALL_LOG": folder / "calls.log",
        "SCRIPT_HOLD": folder / "hold",
        "SCRIPT_FREE_CALLS": FREE_CALLS,
        "SCRIPT_CASES": EPISODES // 3,
        "SCRIPT_COST_USD": 0.01,
    }
    scaling = {"enabled": True, "match": {"adapter": "scripted"}}
    budget = {"budget-usd": 1, "max-episode-cost-usd": 0.01}
    return {
        "image": {"repository": "example.com/dfah-fleet"},
        "store": {"url": bucket.url, "endpoint": minio.endpoint, "existingSecret": "store"},
        "nats": {"url": nats.url},
        "pods": {
            "natsAuth": {"existingSecret": "nats", "tokenKey": "token"},
            "env": [{"name": name, "value": str(value)} for name, value in script.items()],
        },
        "workers": {
            "pool": {"agents": [AGENT], "concurrency": SLOTS, "autoscaling": scaling},
            "other": {"agents": ["a:b"], "autoscaling": {**scaling, "match": {"model": "org/x"}}},
        },
        "submit": {
            "lenient": {"agent": AGENT, "policy": {"min_dar": 1}, "options": budget},
            "strict": {"agent": AGENT, "policy": {"max_cost_per_case_usd": 0.001}},
        },
        "shadow": {"enabled": True, "agent": AGENT, "existingSecret": "shadow"},
        "console": {"enabled": True, "existingSecret": "console", "readTokenKey": "reader"},
    }


@pytest.fixture
def cluster(tmp_path, minio, bucket):
    with configured_nats(tmp_path, "authorization { token: a-nats-token }") as nats:
        objects = render(None, **values_for(tmp_path, nats, minio, bucket))
        with Kubelet(tmp_path, objects, SECRETS) as kubelet:
            yield objects, kubelet


def scaler_reads(objects, pool, coordinator):
    (trigger,) = one(objects, "ScaledObject", pool)["spec"]["triggers"]
    url = urlsplit(trigger["metadata"]["url"])
    answer = answered(coordinator.port, f"{url.path}?{url.query}")
    return json.loads(answer.text)[trigger["metadata"]["valueLocation"]]


def assert_monitoring_matches(scrapes):
    exposed = set(re.findall(r"^# TYPE (\w+)", "".join(scrapes), re.MULTILINE))
    for file in (CHART / "monitoring").iterdir():
        used = set(re.findall(r"\b(?:dfah|process)_\w+", file.read_text()))
        assert len(used) > 5 and used - exposed == set(), file.name
    for text in scrapes:
        subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)


def test_a_pool_scales_from_zero_and_is_rolled_without_loss(cluster, tmp_path, bucket):
    objects, kubelet = cluster
    hold, calls = tmp_path / "hold", lambda: read_calls(tmp_path / "calls.log")
    hold.touch()
    coordinator = kubelet.start(one(objects, "Deployment", "coordinator"))
    shadow = kubelet.start(one(objects, "Deployment", "shadow"))
    coordinator.wait_until_ready()
    shadow.wait_until_ready()
    assert scaler_reads(objects, "pool", coordinator) == 0

    job = kubelet.start(one(objects, "Job", "lenient"))
    name = f"{name_of(job.workload)}-uid"
    eventually(lambda: scaler_reads(objects, "pool", coordinator) == EPISODES, "the backlog")
    assert scaler_reads(objects, "other", coordinator) == 0
    waiting = f'dfah_run_waiting{{run="{name}"}}'
    eventually(
        lambda: samples(answered(coordinator.port, "/metrics").text)[waiting], "the wait to show"
    )

    old = kubelet.start(one(objects, "Deployment", "pool"))
    old.wait_until_ready()
    eventually(lambda: len(calls()) == FREE_CALLS + SLOTS, "every slot to be held")
    eventually(lambda: scaler_reads(objects, "pool", coordinator) == EPISODES - FREE_CALLS)
    scrapes = [answered(pod.port, "/metrics").text for pod in (coordinator, shadow, old)]
    assert samples(scrapes[0])[f'dfah_run_spent_usd{{run="{name}"}}'] == FREE_CALLS / 100
    assert samples(scrapes[2])["dfah_worker_busy_slots"] == SLOTS
    assert samples(scrapes[2])["dfah_worker_episodes_total"] == FREE_CALLS

    new = kubelet.start(one(objects, "Deployment", "pool"))
    new.wait_until_ready()
    old.process.terminate()
    eventually(lambda: get(old.port, "/readyz").text == "draining\n", "the old worker to drain")
    assert (old.probe("readiness"), old.probe("liveness")) == (503, 200)
    hold.unlink()
    assert (old.exit_code(), job.exit_code()) == (0, 0)

    run = f"{bucket.url}/{name}"
    dfah("verify", run)
    report = dfah_json("analyze", run)
    assert (report["status"], report["episodes_eligible"]) == ("complete", EPISODES)
    assert len({call.idempotency_key for call in calls()}) == len(calls()) == EPISODES
    assert sum(call.pid == old.process.pid for call in calls()) == FREE_CALLS + SLOTS
    assert scaler_reads(objects, "pool", coordinator) == 0

    assert kubelet.start(job.workload).exit_code() == 0
    assert len(calls()) == EPISODES, "a retried Job paid again"
    strict = kubelet.start(one(objects, "Job", "strict"))
    assert strict.exit_code() == 1 and "cost_per_case" in strict.log.read_text()
    for pod in (coordinator, shadow, new):
        pod.process.terminate()
    assert [pod.exit_code() for pod in (coordinator, shadow, new)] == [0, 0, 0]
    assert_monitoring_matches(scrapes)


def test_the_console_takes_its_tokens_and_the_names_of_its_service(cluster):
    objects, kubelet = cluster
    pod = kubelet.start(one(objects, "Deployment", "console"))
    pod.wait_until_ready()
    console, host = Served(pod.port), "fleet-dfah-console.replays.svc:8080"

    assert one(objects, "Service", "console")["metadata"]["name"] == host.partition(".")[0]
    assert console.get("/api/runs", Host=host).status == 401
    assert console.get("/api/runs", Host=host, token=READ_TOKEN).json["runs"] == []
    assert console.post("/api/runs", Host=host, token=READ_TOKEN).refusal == (403, "read_only")
    assert console.post("/api/runs", Host=host, token=TOKEN).refusal == (400, "invalid")
