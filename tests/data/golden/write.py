"""Writes the golden data of the release that is installed for this interpreter. See README.md."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

import dfah
from support.golden import (
    GOLDEN,
    MEASURES,
    SHADOW_SERVE,
    WRITTEN_IN,
    Project,
    eventually,
    http,
    model_server,
    port_of,
)

KILLED = (-9,)
RESERVE = "--max-episode-cost-usd 0.01"
PRICED = "--suite suite.yaml --prices prices.yaml"
# Each kind of agent: the flags that name it, and a budget that buys a part of its run.
AGENTS = {
    "adapter": ("--agent adapter:agent --scorer accuracy --scorer adapter:brevity", 0.06),
    "toy": ("--agent logged_demo:toy_agent", None),  # It is free, so no budget stops it.
    "triage": ("--agent logged_demo:triage_agent --sample-rate 0.2 --replays 2", 0.02),
    "traced": (f"--agent traced:triage {PRICED}", 0.06),
    "ready": (f"--agent ready.yaml {PRICED} --transcripts", 0.06),
}
STORED = ("runs", ".dfah", "studies", "fleet", "shadow", "frozen.plan.json", "traffic")


@contextmanager
def nats_server():
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-a", "127.0.0.1", "-p", "-1", "-js", "-sd", folder, "--ports_file_dir", folder]
        with subprocess.Popen(["nats-server", *flags], stderr=subprocess.DEVNULL) as server:
            try:
                ports = eventually(
                    lambda: b"".join(map(Path.read_bytes, Path(folder).glob("*.ports"))), "NATS"
                )
                yield json.loads(ports)["nats"][0]
            finally:
                server.kill()


def write_sealed(project):
    command = (
        f"run --agent varied:agent --out runs/varied {RESERVE} --refill 1 --policy policy.yaml "
        "--seed 5 --episode-timeout-s 60 --capture-tool-arguments --ignore-arguments request_id "
        "--tool-errors-as-steps --max-tool-calls 9 --transcripts --scorer accuracy "
        "--scorer tool_precision --max-rate 500 --max-in-flight 7"
    )
    project.dfah(f"{command} --budget-usd 0.03", exits=(0, 3))
    project.dfah(f"{command} --budget-usd 2")
    project.dfah("gate runs/varied strict.yaml", exits=(1,))
    project.take_calls()
    project.dfah("run --agent adapter:agent --out runs/cancelled", exits=KILLED, DIE_AT_CALL="5")
    project.dfah("cancel runs/cancelled")
    project.take_calls()


def write_half_paid(project):
    """For each run: its folder, the command that finishes it, and the calls paid so far."""
    runs = {}

    def stop(name, first, finish, **options):
        project.dfah(first, **options)
        runs[name] = {"run": f"runs/{name}", "finish": finish, "paid": project.take_calls()}

    for kind, (agent, budget) in AGENTS.items():
        command = f"run {agent} {RESERVE} --out runs/{kind}-budget"
        if budget:
            stop(f"{kind}-budget", f"{command} --budget-usd {budget}", f"{command} --budget-usd 1")
        command = f"run {agent} {RESERVE} --out runs/{kind}-killed"
        stop(f"{kind}-killed", command, command, exits=KILLED, DIE_AT_CALL="5")
    command = f"run --agent adapter:agent {RESERVE} --out runs/resumed --seed 3 --budget-usd 0.06"
    stop("resumed", command, "resume runs/resumed --budget-usd 1")
    command = f"run --agent adapter:agent {RESERVE} --out runs/refilled"
    stop("refilled", command, "resume runs/refilled --refill 1", exits=KILLED, DIE_AT_CALL="5")
    command = f"run --agent adapter:agent {RESERVE} --out runs/halted --replays 20"
    stop("halted", command, f"{command} --refill 1", exits=(1,), WRONG_KEY="1")
    # These take no --out. The built-in agent is named as users name it, and so keeps no log.
    for name, agent, budget in (
        ("unnamed", "adapter:agent --ignore-arguments at --episode-timeout-s 60", 0.06),
        ("unnamed-built-in", "dfah.demo:triage_agent --sample-rate 0.2 --replays 2", 0.02),
    ):
        before = set(project.folder.glob(".dfah/runs/*"))
        command = f"run --agent {agent} {RESERVE}"
        stop(name, f"{command} --budget-usd {budget}", f"{command} --budget-usd 1")
        (folder,) = set(project.folder.glob(".dfah/runs/*")) - before
        runs[name]["run"] = str(folder.relative_to(project.folder))
    return runs


def write_studies(project):
    studies = {}
    for name, budget in (("finished", 1), ("half-paid", 0.16)):
        command = f"study study.yaml --name {name} --out studies/{name}"
        project.dfah(f"{command} --budget-usd {budget}")
        studies[name] = {"finish": command, "paid": project.take_calls()}
    return studies


def write_fleet(project, nats):
    """A submitted run whose worker was killed, and a plan that nobody has submitted yet."""
    fleet = f"--store fleet --nats {nats}"
    project.dfah("plan spec.yaml -o frozen.plan.json")
    coordinator = project.start(f"coordinator {fleet} --grace-s 3600")
    worker = project.start(f"worker {fleet} --agent traced:triage --concurrency 1", DIE_AT_CALL="5")
    # The next coordinator writes the open claim off only after this timeout.
    project.dfah(
        f"submit {fleet} --agent traced:triage {PRICED} {RESERVE} --name killed "
        "--episode-timeout-s 5"
    )
    worker.wait()
    eventually(lambda: list(project.folder.glob("fleet/killed/notes/*.json")), "a note")
    coordinator.kill()
    coordinator.wait()
    return {"paid": project.take_calls()}


def write_shadow(project, nats):
    """A sealed window, a closed one that no worker has played, and intake that is still open."""
    fleet = f"--store shadow --nats {nats}"
    (project.folder / "traffic").mkdir()

    def send(receiver, name, *alerts):
        project.python("production.py", f"traffic/{name}.pb", *alerts)
        traces = (project.folder / f"traffic/{name}.pb").read_bytes()
        assert http(port_of(receiver), "/v1/traces", traces)[0] == 200

    def stop(*services):
        for service in services:
            service.terminate()
            service.wait()

    def windows():
        return project.read("shadow report --store shadow")

    receiver = project.start(f"{SHADOW_SERVE} --store shadow --settle-s 0")
    coordinator = project.start(f"coordinator {fleet}")
    worker = project.start(f"worker {fleet} --agent traced:triage")
    send(receiver, "first", "Listed One", "Plain Two")
    eventually(lambda: [each["state"] for each in windows()] == ["sealed"], "a sealed window")
    stop(worker)
    send(receiver, "second", "Listed Three")
    eventually(lambda: list(project.folder.glob("shadow/*/notes/*.json")), "an unplayed window")
    stop(receiver, coordinator)
    receiver = project.start(f"{SHADOW_SERVE} --store shadow --settle-s 3600")
    send(receiver, "third", "Plain Four", "Listed Five", "Plain Six")
    stop(receiver)
    project.dfah(
        "shadow import traffic/first.pb traffic/third.pb --decisions escalate,dismiss "
        "--key-file pseudonyms.txt -o traffic/suite.json"
    )
    project.take_calls()
    command = (
        f"run --agent traced:triage --suite traffic/suite.json --prices prices.yaml {RESERVE} "
        "--replays 2 --out runs/imported"
    )
    project.dfah(f"{command} --budget-usd 0.04")
    finish = f"{command} --budget-usd 1"
    return {"run": "runs/imported", "finish": finish, "paid": project.take_calls()}


def readings(project):
    """For each stored run, what the commands that read it print."""
    found = {}
    for plan in sorted(project.folder.rglob("plan.json")):
        run = str(plan.parent.relative_to(project.folder))
        commands = [f"status {run}", f"analyze {run}", f"inspect {run}"]
        if project.read(f"status {run}")["state"] == "sealed":
            commands.append(f"verify {run}")
        if run == "runs/varied":
            cases = [path.read_bytes() for path in plan.parent.glob("transcripts/*")]
            names = sorted({json.loads(each)["case_id"] for each in cases})
            commands += [f"inspect {run} --case {name}" for name in names]
        if run in ("runs/traced-killed", "runs/ready-killed", "runs/cancelled"):
            commands.append(f"inspect {run} --case A-1")
        found[run] = {command: project.read(command) for command in commands}
    return found


def main():
    assert socket.gethostname() == "golden", "claims name the host; see README.md"
    target = GOLDEN / dfah.__version__
    assert not target.exists(), f"{target} is never written again"
    with Project(WRITTEN_IN) as project, model_server():
        write_sealed(project)
        runs, studies = write_half_paid(project), write_studies(project)
        with nats_server() as nats:
            fleet = write_fleet(project, nats)
        with nats_server() as nats:
            runs["imported"] = write_shadow(project, nats)

        (target / "stored").mkdir(parents=True)
        for name in STORED:
            copy = shutil.copytree if (project.folder / name).is_dir() else shutil.copyfile
            copy(project.folder / name, target / "stored" / name)

        exported = ("runs/varied", "runs/traced-budget", "runs/ready-budget", "runs/cancelled")
        outputs = {
            "readings": readings(project),
            "episodes": {run: project.exported_episodes(run) for run in exported},
            "shadow": project.read("shadow report --store shadow"),
            "fleet": fleet,
            "half-paid": runs,
            "studies": studies,
        }
        # The data is copied, so this release can now show how it would have finished the work.
        for run in runs.values():
            report = json.loads(project.dfah(f"{run['finish']} --json"))
            run["calls"] = project.take_calls()
            run["measures"] = {name: report[name] for name in MEASURES}
        for study in studies.values():
            study["summary"] = json.loads(project.dfah(f"{study['finish']} --json"))
            study["calls"] = project.take_calls()

    (target / "expected").mkdir()
    for name, output in outputs.items():
        (target / "expected" / f"{name}.json").write_text(laid_out(output) + "\n")


def laid_out(value, depth=2):
    """JSON with a line for each entry, down to a depth. Indenting all would triple its size."""
    if not depth or not isinstance(value, dict | list) or not value:
        return json.dumps(value, separators=(",", ":"))
    if isinstance(value, list):
        return "[\n" + ",\n".join(laid_out(each, 0) for each in value) + "\n]"
    lines = (f"{json.dumps(key)}: {laid_out(each, depth - 1)}" for key, each in value.items())
    return "{\n" + ",\n".join(lines) + "\n}"


if __name__ == "__main__":
    main()
