"""Renders the Helm chart, and starts its containers as local processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.ports import free_port
from support.probes import get
from support.processes import REPOSITORY, eventually

DEPLOY = REPOSITORY / "deploy"
CHART = DEPLOY / "helm" / "dfah"
EXAMPLES = sorted(CHART.glob("ci/*-values.yaml"))


class RenderError(Exception):
    pass


def program(name):
    return shutil.which(name) or pytest.skip(f"scripts/install-{name}.sh installs {name}")


def render(example="demo", release="fleet", flags=(), **values):
    """The objects of an example, if any, with these values on top."""
    command = [program("helm"), "template", release, CHART, "--namespace", "replays", *flags]
    command += ["-f", CHART / "ci" / f"{example}-values.yaml"] if example else []
    done = subprocess.run(
        [*command, "-f", "-"], input=json.dumps(values), capture_output=True, text=True
    )
    if done.returncode:
        raise RenderError(done.stderr)
    return [each for each in yaml.safe_load_all(done.stdout) if each]


def one(objects, kind, name=""):
    (found,) = [each for each in objects if each["kind"] == kind and name in name_of(each)]
    return found


def name_of(manifest):
    return manifest["metadata"]["name"]


def pod_of(workload):
    spec = workload["spec"]
    return spec.get("jobTemplate", workload)["spec"]["template"]


def container_of(workload):
    (container,) = pod_of(workload)["spec"]["containers"]
    return container


def workloads(objects):
    return [each for each in objects if each["kind"] in ("Deployment", "Job", "CronJob")]


class Pod:
    def __init__(self, workload, process, port, log):
        self.workload, self.process, self.port, self.log = workload, process, port, log

    def probe(self, kind):
        """The status that the rendered probe gets, or None while nothing listens."""
        assert self.process.poll() is None, self.log.read_text()
        container = container_of(self.workload)
        request = container[f"{kind}Probe"]["httpGet"]
        assert request["port"] == container["ports"][0]["name"]
        return get(self.port, request["path"]).status

    def wait_until_ready(self):
        for kind in ("startup", "liveness", "readiness"):
            eventually(lambda kind=kind: self.probe(kind) == 200, f"the {kind} probe")

    def exit_code(self):
        return self.process.wait(120)


class Kubelet:
    """Gives a container its rendered command and variables, and none of this process's.

    Only places differ: a volume is a folder here, and the port is a free one on loopback.
    """

    def __init__(self, folder, objects, secrets):
        self.folder = folder
        self.secrets = secrets
        self.config_maps = {name_of(o): o["data"] for o in objects if o["kind"] == "ConfigMap"}
        self.pods = []

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        for pod in self.pods:
            pod.process.kill()
            pod.process.wait()
            print(f"--- {name_of(pod.workload)}\n{pod.log.read_text()[-3000:]}")

    def start(self, workload):
        root = self.folder / f"pod-{len(self.pods)}"
        container, port = container_of(workload), free_port()
        places = self._mount(workload, root)
        for declared in container.get("ports", []):
            places |= {"0.0.0.0": "127.0.0.1", str(declared["containerPort"]): str(port)}
        place = re.compile(rf"(?<![^=:])({'|'.join(map(re.escape, places))})(?![^/:])")
        variables = self._variables(workload)

        def localise(text):
            expanded = re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], text)
            return place.sub(lambda found: places[found[0]], expanded)

        env = {n: localise(v) if n.startswith("DFAH_NATS_") else v for n, v in variables.items()}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}"
        env["HOME"] = env["TMPDIR"] = places["/tmp"]
        command = [*container["command"], *map(localise, container["args"])]
        with open(root / "log", "wb") as log:
            process = subprocess.Popen(command, env=env, cwd=root, stdout=log, stderr=log)
        self.pods.append(Pod(workload, process, port, root / "log"))
        return self.pods[-1]

    def _mount(self, workload, root):
        volumes = {volume["name"]: volume for volume in pod_of(workload)["spec"]["volumes"]}
        places = {}
        for mount in container_of(workload)["volumeMounts"]:
            volume, folder, files = volumes[mount["name"]], root / mount["name"], {}
            if "secret" in volume:
                files = self.secrets[volume["secret"]["secretName"]]
            elif "configMap" in volume:
                name, is_optional = volume["configMap"]["name"], volume["configMap"]["optional"]
                files = self.config_maps.get(name, {}) if is_optional else self.config_maps[name]
            folder.mkdir(parents=True)
            for name, text in files.items():
                (folder / name).write_text(text)
            places[mount["mountPath"]] = str(folder)
        return places

    def _variables(self, workload):
        container, variables = container_of(workload), {}
        fields = {
            "metadata.labels['batch.kubernetes.io/job-name']": name_of(workload),
            "metadata.labels['batch.kubernetes.io/controller-uid']": "uid",
        }
        for source in container.get("envFrom", []):
            secret = self.secrets[source["secretRef"]["name"]]
            variables |= {source.get("prefix", "") + name: secret[name] for name in secret}
        for entry in container["env"]:
            field = entry.get("valueFrom", {}).get("fieldRef")
            variables[entry["name"]] = fields[field["fieldPath"]] if field else entry["value"]
        return variables
