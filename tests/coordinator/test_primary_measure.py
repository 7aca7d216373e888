"""A study that registers its primary measure."""

import json
import sys

import pytest
import yaml
from click.testing import CliRunner

from dfah.cli import cli
from dfah_coordinator.measures.intervals import Verdict
from dfah_coordinator.studies.primary import verdict_of
from dfah_coordinator.studies.results import Paired

AGENTS = """
from support.scripted import answer, make_agent

calls = []

def make(model, wrong=0):
    async def play(case, context):
        calls.append(model)
        return answer(case, context, "no" if case.input < wrong else "yes", model=model)
    return make_agent(play, model=model)
"""
VARIANTS = {"today": {"model": "a"}, "same": {"model": "b"}, "poor": {"model": "c", "wrong": 10}}


@pytest.fixture
def study(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    cases = [{"case_id": f"c{n}", "input": n, "metadata": {"expected": "yes"}} for n in range(16)]
    suite = {"suite_id": "s", "suite_version": "1.0.0", "decisions": ["yes", "no"], "cases": cases}
    (tmp_path / "suite.json").write_text(json.dumps(suite))

    def run(*flags, **keys):
        spec = {"suite": "suite.json", "agent": "agents:make", "variants": VARIANTS}
        spec |= {"replays": 2, "scorers": ["accuracy"]} | keys
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        words = ["study", tmp_path / "study.yaml", "--out", tmp_path / "out", *flags]
        return CliRunner().invoke(cli, list(map(str, words)))

    return run


@pytest.mark.slow
def test_the_primary_is_tested_at_the_full_risk_and_cannot_be_changed(study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    primary = {"measure": "accuracy", "margin": 0.1, "variants": ["poor"]}
    done = study("--fail-on-regression", primary=primary)
    text = (tmp_path / "out/study.json").read_text()
    found = json.loads(text)

    assert (done.exit_code, found["primary"]["results"]) == (1, {"poor": "worse"})
    differences = {
        (variant["name"], name): paired
        for variant in found["variants"]
        for kind in variant["differences"].values()
        for name, paired in kind.items()
    }
    tested = differences.pop(("poor", "accuracy"))
    assert (tested["level"], tested["exploratory"]) == (0.95, False)
    assert {each["exploratory"] for each in differences.values()} == {True}
    assert found["primary"]["sha256"] in done.stdout
    assert found["primary"]["sha256"] in (tmp_path / "out/study.html").read_text()
    assert str(tmp_path) not in text
    for variant in found["variants"]:
        words = [variant["run"], "--root-sha256", variant["root_sha256"]]
        assert CliRunner().invoke(cli, ["verify", *words]).exit_code == 0

    monkeypatch.chdir(tmp_path / "out/runs/study.poor")
    assert study(primary=primary).exit_code == 0
    assert (
        json.loads((tmp_path / "out/study.json").read_text())["variants"][0]["run"] == "study.today"
    )
    for change in (
        {"primary": primary | {"margin": 0.9}},
        {},
        {"primary": primary, "baseline": "same"},
    ):
        refused = study(**change)
        assert refused.exit_code == 1 and "differs in primary" in refused.stderr
    assert len(sys.modules["agents"].calls) == 3 * 16 * 2


@pytest.mark.slow
def test_registered_variants_share_the_risk_and_a_measure_that_is_missing_fails(study):
    found = json.loads(study("--json", primary={"measure": "Accuracy", "margin": 0.4}).stdout)
    assert found["primary"]["results"] == {"same": "within_margin", "poor": "worse"}
    assert found["variants"][2]["differences"]["scores"]["accuracy"]["level"] == 0.975

    done = study("--fail-on-regression", name="other", primary={"measure": "cost_usd"})
    assert done.exit_code == 1 and "no case has cost_usd" in done.stderr


@pytest.mark.parametrize(
    ("primary", "complaint"),
    [
        ({"measure": "acuracy"}, "did you mean 'accuracy'"),
        ({"measure": "accuracy", "margin": 5}, "five points of a share are 0.05"),
        ({"measure": "accuracy", "margin": -0.1}, "primary.margin"),
        ({"measure": "accuracy", "variants": ["today"]}, "other than the baseline"),
        ({"measure": "accuracy", "variants": ["por"]}, "did you mean 'poor'"),
        (None, "needs a `primary`"),
    ],
)
def test_a_registration_that_cannot_be_tested_is_refused(study, tmp_path, primary, complaint):
    done = study("--fail-on-regression", primary=primary)
    assert done.exit_code == 1 and complaint in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("low", "high", "plain", "verdict"),
    [
        (0.01, 0.2, "better", "better"),
        (-0.04, 0.2, "inconclusive", "within_margin"),
        (-0.04, -0.01, "worse", "within_margin"),
        (-0.06, -0.01, "worse", "worse"),
        (-0.06, 0.01, "inconclusive", "inconclusive"),
        (0, 0, "inconclusive", "inconclusive"),
    ],
)
def test_the_margin_is_held_against_the_greatest_loss(low, high, plain, verdict):
    def paired(low, high):
        return Paired((low + high) / 2, low, high, Verdict(plain), 30, 0.95)

    assert verdict_of(paired(low, high), 0.05, higher_is_better=True) == verdict
    assert verdict_of(paired(-high, -low), 0.05, higher_is_better=False) == verdict
