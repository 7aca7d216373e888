"""Runs the commands of the workflow in docs/gates.md, as they are written there."""

import json
import re
import shlex
import shutil
import subprocess

import yaml

from support.processes import DFAH, REPOSITORY, environment
from support.tabled import command

PAGE = (REPOSITORY / "docs/gates.md").read_text().partition("## A pull-request workflow")[2]
POLICY, WORKFLOW = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[:2]
CASES = 300


def write_suite(project, cases):
    suite = yaml.safe_load((project / "suite.yaml").read_text())
    kinds = [("Northwind Arms", "escalate"), ("Maple Bakery", "dismiss")] * cases
    suite["cases"] = [
        {"case_id": f"c{n}", "input": f'Pay {n} to "{name}".', "metadata": {"expected": expected}}
        for n, (name, expected) in enumerate(kinds[:cases])
    ]
    (project / "suite.yaml").write_text(json.dumps(suite))


def run_job(project, name):
    """What each `dfah` command gave, by its name."""
    workflow, done = yaml.safe_load(WORKFLOW), {}
    github = {"GITHUB_RUN_NUMBER": 7, "GITHUB_STEP_SUMMARY": project / "summary.md"}
    for step in workflow["jobs"][name]["steps"]:
        has_failed = any(each.returncode for each in done.values())
        if step.get("run", "").startswith("dfah") and ("if" in step or not has_failed):
            done[step["run"].split()[1]] = subprocess.run(
                ["bash", "-e", "-c", step["run"].replace("dfah", shlex.join(DFAH), 1)],
                cwd=project,
                env=environment(workflow["env"] | github),
                capture_output=True,
                text=True,
                timeout=120,
            )
    return done


def failures(done):
    return {name: each.returncode for name, each in done.items() if each.returncode}


def test_the_workflow_passes_a_new_case_and_fails_an_agent_that_skips_its_check(tmp_path):
    good, bad = tmp_path / "good", tmp_path / "bad"
    command("init", "adapter", "--out", good)
    (good / "policy.yaml").write_text(POLICY)
    write_suite(good, CASES)
    assert not failures(run_job(good, "baseline"))

    shutil.copytree(good, bad)
    write_suite(good, CASES + 1)
    done = run_job(good, "pull-request")
    assert list(done) == ["check-agent", "run", "gate", "compare", "analyze"]
    assert not failures(done) and f"Added (1): c{CASES}" in done["compare"].stdout
    played = re.search(rf"Stopped early after (\d+) of {CASES + 1}", done["run"].stdout)
    assert played and int(played[1]) < CASES / 2

    # It is wrong on every case, so the few that are played before the stop show the regression.
    guess = "found = {'listed': 'Maple' in case.input}"
    skipping = re.sub(r"found = .*", guess, (bad / "agent.py").read_text())
    (bad / "agent.py").write_text(skipping)
    done = run_job(bad, "pull-request")
    assert failures(done) == {"gate": 1, "compare": 1}
    assert "score[accuracy]" in done["compare"].stdout.splitlines()[0]
    for shown in ("gate.xml", "report.html", "summary.md"):
        assert "did not call screen" in (bad / shown).read_text()
    assert (bad / "comparison.html").exists()
