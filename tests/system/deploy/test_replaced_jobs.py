"""Which run a Job joins after an upgrade. Helm looks the old Job up in a stub of the API server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from support.charts import container_of, name_of, one, render

KINDS = {
    "v1": ["Service", "ServiceAccount", "ConfigMap"],
    "apps/v1": ["Deployment"],
    "batch/v1": ["Job"],
    "policy/v1": ["PodDisruptionBudget"],
    "networking.k8s.io/v1": ["NetworkPolicy"],
}
OWN_RUN = "$(JOB_NAME)-$(JOB_UID)"
LARGER = {"resources": {"limits": {"memory": "2Gi"}}}


def discovery():
    groups = [
        {"name": each[:-3], "versions": [{"groupVersion": each, "version": "v1"}]}
        for each in KINDS
        if "/" in each
    ]
    answers = {
        "/version": {"gitVersion": "v1.34.0", "major": "1", "minor": "34"},
        "/api": {"versions": ["v1"]},
        "/apis": {"groups": groups},
    }
    for version, kinds in KINDS.items():
        resources = [
            {"name": f"{kind.lower()}s", "kind": kind, "namespaced": True} for kind in kinds
        ]
        answers[f"/apis/{version}" if "/" in version else "/api/v1"] = {
            "groupVersion": version,
            "resources": resources,
        }
    return answers


@pytest.fixture
def upgrade(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path))
    jobs, uids = [], count()
    listing = {"kind": "JobList", "apiVersion": "batch/v1", "items": jobs}
    answers = discovery() | {"/apis/batch/v1/namespaces/replays/jobs": listing}

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = answers.get(self.path.partition("?")[0])
            self.send_response(200 if answer else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer or {}).encode())

        def log_message(self, *_words):
            pass

    def upgrade(**values):
        job = one(render(flags=flags, **values), "Job")
        is_kept = jobs and name_of(jobs[0]) == name_of(job)
        if is_kept:
            assert job["spec"] == jobs[0]["spec"], "Kubernetes refuses to change a Job"
        else:
            job["metadata"]["uid"] = f"uid{next(uids)}"
            jobs[:] = [job]
        (flag,) = [each for each in container_of(job)["args"] if each.startswith("--name=")]
        return flag.removeprefix("--name=").replace(
            OWN_RUN, "{name}-{uid}".format(**jobs[0]["metadata"])
        )

    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        (tmp_path / "kubeconfig").touch(0o600)
        flags = ["--dry-run=server", "--kubeconfig", tmp_path / "kubeconfig"]
        flags += ["--disable-openapi-validation"]
        flags += ["--kube-apiserver", f"http://127.0.0.1:{server.server_port}"]
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield upgrade
        server.shutdown()


def test_a_job_that_is_only_resized_or_moved_rejoins_its_run(upgrade):
    first = upgrade()

    assert upgrade() == first
    assert upgrade(pods=LARGER) == upgrade(pods=LARGER) == first
    assert upgrade(submit={"demo": {"nodeSelector": {"a": "b"}, "backoffLimit": 5}}) == first
    assert upgrade() == upgrade() == first


@pytest.mark.parametrize(
    "values",
    [
        {"image": {"tag": "2"}},
        {"submit": {"demo": {"options": {"replays": 9}}}},
        {"submit": {"demo": {"policy": {"min_dar": 1}}}},
    ],
)
def test_a_job_with_another_plan_starts_another_run(upgrade, values):
    assert upgrade() != upgrade(pods=LARGER, **values)
