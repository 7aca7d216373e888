"""One namespace of a cluster, with the pods that a fleet needs beside the chart."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

WAIT_S = 600
STORE_KEYS = {"AWS_ACCESS_KEY_ID": "checkkey", "AWS_SECRET_ACCESS_KEY": "checksecret"}
_MINIO = "mkdir -p /data/b/dfah && exec minio server /data/b --certs-dir /data/certs --quiet"


class CheckError(Exception):
    pass


def require(is_true: object, otherwise: str) -> None:
    if not is_true:
        raise CheckError(otherwise)


def eventually(condition: Callable[[], Any], what: str) -> Any:
    deadline = time.monotonic() + WAIT_S
    while not (found := condition()):
        require(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(2)
    return found


def _run(*words: str, given: str = "") -> str:
    done = subprocess.run(words, input=given, capture_output=True, text=True)
    require(done.returncode == 0, f"{' '.join(words)[:300]}\n{done.stderr}")
    return done.stdout


class Namespace:
    """Every command names the context, so kubectl's current one is never used."""

    def __init__(self, context: str, name: str) -> None:
        self.context, self.name = context, name

    def kubectl(self, *words: str, given: str = "") -> str:
        return _run("kubectl", "--context", self.context, "-n", self.name, *words, given=given)

    def helm(self, *words: str, given: str = "") -> str:
        return _run("helm", "--kube-context", self.context, "-n", self.name, *words, given=given)

    def get(self, kind: str, component: str) -> list[dict[str, Any]]:
        """Those that are not being deleted."""
        found = self.kubectl("get", kind, f"-lapp.kubernetes.io/component={component}", "-ojson")
        items = json.loads(found)["items"]
        return [each for each in items if "deletionTimestamp" not in each["metadata"]]

    def wait(self, *words: str) -> None:
        self.kubectl(*words, f"--timeout={WAIT_S}s")

    def create(self) -> None:
        self.kubectl("create", "namespace", self.name)

    def prepare(self) -> None:
        level = "pod-security.kubernetes.io/enforce=restricted"
        self.kubectl("label", "namespace", self.name, level)
        self.wait("wait", "--for=create", "serviceaccount/default")
        keys = [f"--from-literal={name}={value}" for name, value in STORE_KEYS.items()]
        self.kubectl("create", "secret", "generic", "dfah-store", *keys)

    def remove(self) -> None:
        self.kubectl("delete", "namespace", self.name, "--wait=false")

    def start_nats(self, image: str) -> None:
        self._serve("nats", image, 4222, {"args": ["-js", "-sd", "/data"]})

    def start_minio(self, image: str) -> None:
        user, password = STORE_KEYS.values()
        settings = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
        settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
        env = [{"name": name, "value": value} for name, value in settings.items()]
        self._serve("minio", image, 9000, {"command": ["sh", "-c", _MINIO], "env": env})

    def start_counter(self, image: str) -> None:
        program = Path(__file__).with_name("counter.py").read_text()
        self._serve("counter", image, 8000, {"command": ["python", "-c", program]})

    def ask_counter(self, path: str) -> str:
        url = f"http://127.0.0.1:8000{path}"
        program = f"import urllib.request as web; print(web.urlopen({url!r}).read().decode())"
        return self.kubectl("exec", "counter", "--", "python", "-c", program)

    def _serve(self, name: str, image: str, port: int, more: dict[str, Any]) -> None:
        container = {
            "name": name,
            "image": image,
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            # Without a request it starves while Python pods start.
            "resources": {"requests": {"cpu": "100m"}},
            "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 2},
        }
        pod = {
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": 10001,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 1,
            "volumes": [{"name": "data", "emptyDir": {}}],
            "containers": [container | more],
        }
        service = {"selector": {"app": name}, "ports": [{"port": port}]}
        for kind, spec in (("Pod", pod), ("Service", service)):
            metadata = {"name": name, "labels": {"app": name}}
            manifest = {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec}
            self.kubectl("apply", "-f", "-", given=json.dumps(manifest))
        self.wait("wait", "--for=condition=Ready", f"pod/{name}")
