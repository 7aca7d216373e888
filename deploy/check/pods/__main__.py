"""Puts the chart through upgrades and faults on real pods, and counts the agent's calls.

It works in a new namespace of the named kubectl context, and removes it afterwards.
"""

import argparse
import json
import secrets
import sys
import time
from pathlib import Path
from typing import Any

from cluster import CheckError, Namespace, eventually, require

HERE = Path(__file__).parent
CHART = HERE.parents[1] / "helm" / "dfah"
RUN = "s3://dfah/runs/open"
EPISODES = 1200
# At this pace the run stays open for as long as the check needs it to.
SLOW_S = 5
JOB = {"file": "/etc/dfah/spec.yaml", "policy": {"min_dar": 1}}
SPEC = "agent: counted:agent\nsample_rate: 0.01\nepisode_timeout_s: 40\nreplays: {}\n"


def image_values(image: str) -> dict[str, str]:
    repository, _, tag = image.rpartition(":")
    return {"repository": repository, "tag": tag}


class Check:
    def __init__(self, namespace: Namespace, given: argparse.Namespace) -> None:
        self.namespace, self.given = namespace, given
        self.values: dict[str, Any] = {
            "store": {
                "url": "s3://dfah/runs",
                "endpoint": "http://minio:9000",
                "region": "us-east-1",
                "existingSecret": "dfah-store",
            },
            "episodeTimeoutSeconds": 40,
            "files": {"counted.py": (HERE / "counted.py").read_text()},
            "pods": {
                "env": [{"name": "PYTHONPATH", "value": "/etc/dfah"}],
                "resources": {"requests": {"cpu": "50m"}},
            },
            "workers": {"pool": {"agents": ["counted:agent"], "replicas": 2, "concurrency": 2}},
            "networkPolicy": {"egress": [{"ports": [{"port": 8000, "protocol": "TCP"}]}]},
        }

    def upgrade(self, *flags: str, chart: Path = CHART) -> None:
        words = ("upgrade", "--install", "dfah", str(chart), "-f", "-", *flags)
        self.namespace.helm(*words, given=json.dumps(self.values))

    def wait_for_rollouts(self) -> None:
        for name in ("dfah-coordinator", "dfah-worker-pool"):
            self.namespace.wait("rollout", "status", f"deployment/{name}")

    def workers(self) -> list[str]:
        return [pod["metadata"]["name"] for pod in self.namespace.get("pods", "worker")]

    def dfah(self, *words: str, component: str = "coordinator") -> Any:
        pod = self.namespace.get("pods", component)[0]["metadata"]["name"]
        return json.loads(self.namespace.kubectl("exec", pod, "--", "dfah", *words, "--json"))

    def calls(self) -> int:
        keys = self.namespace.ask_counter("/keys").split()
        require(len(set(keys)) == len(keys), "an attempt was dispatched twice")
        return len(keys)

    def wait_for_more_calls(self) -> None:
        before = self.calls()
        eventually(lambda: self.calls() > before + 4, "the run to go on")
        require(self.calls() < EPISODES, "the run ended before the fault")

    def finished_job(self) -> str:
        """Its uid, once the one Job has passed at its first try."""

        def finished() -> str | None:
            (job,) = self.namespace.get("jobs", "submit")
            require(not job["status"].get("failed"), "a pod of the Job failed")
            return job["metadata"]["uid"] if job["status"].get("succeeded") else None

        return str(eventually(finished, "the Job"))

    def start_a_run_on_the_old_release(self) -> None:
        self.namespace.start_minio(self.given.minio_image)
        self.namespace.start_nats(self.given.nats_image)
        self.namespace.start_counter(self.given.image)
        self.namespace.ask_counter(f"/pause/{SLOW_S}")
        self.values["image"] = image_values(self.given.old_image)
        self.upgrade(chart=self.given.old_chart)
        self.wait_for_rollouts()
        flags = ("--agent=counted:agent", "--name=open", "--episode-timeout-s=40", "--refill=2")
        self.dfah("submit", *flags, component="worker")
        self.wait_for_more_calls()

    def upgrade_with_the_run_open(self) -> None:
        self.values["image"] = image_values(self.given.image)
        self.upgrade()
        self.wait_for_rollouts()
        self.wait_for_more_calls()

    def roll_the_workers(self) -> None:
        self.namespace.kubectl("rollout", "restart", "deployment/dfah-worker-pool")
        self.wait_for_rollouts()
        self.wait_for_more_calls()
        failed = self.dfah("status", RUN)["progress"]["failed"]
        require(failed == 0, f"the upgrade and the rollout lost {failed} episodes")

    def force_delete_the_workers(self) -> None:
        # With a grace period of 0 the kubelet still allows 2 s, which is less than an episode.
        self.namespace.kubectl("delete", "pod", *self.workers(), "--force", "--grace-period=0")
        self.wait_for_rollouts()
        self.wait_for_more_calls()

    def finish_the_run(self) -> None:
        self.namespace.ask_counter("/pause/0")
        eventually(lambda: self.dfah("status", RUN)["state"] == "sealed", "the seal")
        report, calls = self.dfah("analyze", RUN), self.calls()
        print(f"{calls} calls for {EPISODES} episodes; {report['warnings']}")
        require(report["status"] == "complete", f"the run is {report['status']}")
        require(report["episodes_eligible"] == EPISODES, "episodes are missing")
        # Each of the four slots may lose its running episode, and one that was not yet stored.
        require(EPISODES <= calls <= EPISODES + 8, "more was paid for than the killed workers held")
        self.dfah("verify", RUN)

    def start_a_job_a_minute_before_nats(self) -> None:
        before = self.calls()
        self.namespace.kubectl("delete", "pod", "nats")
        self.values["files"]["spec.yaml"] = SPEC.format(3)
        self.values["submit"] = {"job": JOB}
        self.upgrade()

        def is_running() -> bool:
            pods = self.namespace.get("pods", "submit")
            return any(pod["status"]["phase"] != "Pending" for pod in pods)

        eventually(is_running, "the Job's pod")
        time.sleep(60)
        self.namespace.start_nats(self.given.nats_image)
        self.wait_for_rollouts()
        self.finished_job()
        require(self.calls() == before + 12, "the Job did not make exactly its 12 calls")

    def change_the_files(self) -> None:
        job, before = self.finished_job(), self.calls()
        self.values["files"]["unrelated.txt"] = "This concerns no Job."
        self.upgrade()
        require(self.finished_job() == job, "an unrelated file ran the Job again")
        self.values["files"]["spec.yaml"] = SPEC.format(2)
        self.upgrade()
        self.wait_for_rollouts()
        require(self.finished_job() != job, "the Job did not follow its own spec")
        require(self.calls() == before + 8, "the changed Job did not make exactly its 8 calls")

    def resize_the_finished_job(self) -> None:
        job, before = self.finished_job(), self.calls()
        self.values["submit"] = {"job": JOB | {"resources": {"requests": {"cpu": "60m"}}}}
        self.upgrade()
        require(self.finished_job() != job, "the Job was not replaced")
        require(self.calls() == before, "a Job of another size was paid for again")

    def edit_the_agent_while_a_rollout_is_stuck(self) -> None:
        old, source = self.workers()[0], self.values["files"]["counted.py"]
        self.values["submit"] = {"job": None}
        self.values["workers"]["pool"]["nodeSelector"] = {"dfah-check": "no-such-node"}
        self.values["files"]["counted.py"] = source + "# Edited.\n"
        self.upgrade()
        # A change to a pod makes the kubelet refresh its volumes at once.
        self.namespace.kubectl("annotate", "pod", old, "dfah-check=refresh")
        time.sleep(20)
        held = self.namespace.kubectl("exec", old, "--", "cat", "/etc/dfah/counted.py")
        require(held == source, "an old pod was given the new files")
        require(not self.namespace.get("jobs", "submit"), "null did not take the Job out")

    def upgrade_after_scaling_by_hand(self) -> None:
        self.namespace.kubectl("scale", "deployment/dfah-worker-pool", "--replicas=1")
        del self.values["workers"]["pool"]["nodeSelector"]
        is_helm_3 = self.namespace.helm("version", "--short").startswith("v3")
        self.upgrade(*([] if is_helm_3 else ["--force-conflicts"]))
        self.wait_for_rollouts()
        require(len(self.workers()) == 2, "the upgrade did not restore the pool's size")


STEPS = (
    Check.start_a_run_on_the_old_release,
    Check.upgrade_with_the_run_open,
    Check.roll_the_workers,
    Check.force_delete_the_workers,
    Check.finish_the_run,
    Check.start_a_job_a_minute_before_nats,
    Check.change_the_files,
    Check.resize_the_finished_job,
    Check.edit_the_agent_while_a_rollout_is_stuck,
    Check.upgrade_after_scaling_by_hand,
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="deploy/check/pods", description=__doc__)
    parser.add_argument("--context", required=True, help="the kubectl context to work in")
    for name in ("image", "old-image", "nats-image", "minio-image"):
        parser.add_argument(f"--{name}", required=True, metavar="REPOSITORY:TAG")
    parser.add_argument("--old-chart", required=True, type=Path, help="that of --old-image")
    given = parser.parse_args()
    if not given.context.strip():  # kubectl would take its current one.
        parser.error("--context is empty; name one of `kubectl config get-contexts`")
    namespace = Namespace(given.context, f"dfah-check-{secrets.token_hex(3)}")
    check, started = Check(namespace, given), time.monotonic()
    namespace.create()
    try:
        namespace.prepare()
        for step in STEPS:
            print(
                f"{time.monotonic() - started:4.0f} s: {step.__name__.replace('_', ' ')}",
                flush=True,
            )
            step(check)
    except CheckError:
        print(namespace.kubectl("get", "pods,jobs"), file=sys.stderr)
        selector = "-lapp.kubernetes.io/name=dfah"
        print(namespace.kubectl("logs", selector, "--prefix", "--ignore-errors"), file=sys.stderr)
        raise
    finally:
        namespace.remove()
    print(f"Passed in {time.monotonic() - started:.0f} s")


try:
    main()
except CheckError as error:
    sys.exit(f"Failed: {error}")
