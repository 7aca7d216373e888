"""The example study, as a user runs it: the ready agent, against the example's own endpoint."""

import json
import runpy
import shutil
import sys
import threading

import pytest
import yaml

from support.processes import REPOSITORY, dfah

EXAMPLE = REPOSITORY / "examples/finance_study"
TIMES = ("latency_ms", "time_to_first_token_ms")
PLANTED = {
    "no-tools": {
        "accuracy": "worse",
        "unsupported_numbers": "worse",
        "model_judged_correctness": "worse",
        "model_judged_unsupported_claims": "worse",
        "dar": "worse",
        "cost_usd": "better",
    },
    "one-tool-a-turn": {"accuracy": "inconclusive", "model_calls": "worse", "cost_usd": "worse"},
    "code-only": {"accuracy": "worse", "cost_usd": "worse"},
    "brief-outage": {"accuracy": "inconclusive", "model_calls": "worse"},
    "long-outage": {"accuracy": "worse", "unsupported_numbers": "worse", "model_calls": "worse"},
}


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    yield runpy.run_path(str(EXAMPLE / "scripted_model.py"))
    del sys.modules["desk"], sys.modules["questions"]


@pytest.fixture
def model(script):
    with script["ScriptedModel"](0) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def spec(model, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    for file in (folder / "agent.yaml", folder / "judge.yaml"):
        file.write_text(file.read_text().replace(":8321/", f":{model.server_port}/"))
    return folder / "study.yaml"


def verdicts(variant):
    return {
        measure: paired["verdict"]
        for by_measure in variant["differences"].values()
        for measure, paired in by_measure.items()
        if measure not in TIMES
    }


def figures(study):
    for variant in study["variants"]:
        for name in TIMES:
            del variant["usage"][name]
            variant["differences"].get("usage", {}).pop(name, None)
        del variant["run"], variant["root_sha256"]
    return study["variants"], study["snapshot_sha256"], study["charged_usd"], study["warnings"]


def test_the_tools_agree_with_the_truth_from_other_libraries(script):
    *cases, meeting = map(json.loads, (EXAMPLE / "cases.jsonl").read_text().splitlines())
    assert len(meeting["turns"]) == 20
    for question, case in zip(script["QUESTIONS"], cases, strict=True):
        tools, truth = vars(script["desk"]), case["metadata"]
        values = [tools[need.tool](**need.arguments)[need.field] for need in question.needs]
        expected = truth["expected"]
        if question.answer_type == "number":
            expected = pytest.approx(expected, rel=2e-4 if "garch" in case["case_id"] else 1e-5)
        assert (question.text, question.answer(*values)) == (case["input"], expected)


def test_every_planted_effect_is_found_and_the_placebo_is_inconclusive(spec, tmp_path):
    dfah("study", spec, "--out", tmp_path, "--fail-on-regression", expect=1, timeout=600)
    study = json.loads((tmp_path / "study.json").read_text())
    variants = {each["name"]: each for each in study["variants"]}
    for name, planted in PLANTED.items():
        assert planted.items() <= verdicts(variants[name]).items(), name
    assert (study["cases"], study["primary"]["results"]) == (53, {"code-only": "worse"})
    assert not any(each["failures"] or each["snapshot_misses"] for each in variants.values())

    placebo = variants["reference-again"]
    assert set(verdicts(placebo).values()) == {"inconclusive"}
    assert placebo["differences"]["scores"]["accuracy"]["point"] != 0

    (code,) = variants["code-only"]["failed_tool_calls"]
    assert code["causes"] == {"missing_module": 16}
    brief, long = (variants[f"{each}-outage"]["survival"] for each in ("brief", "long"))
    assert brief["same_decision"] > 0.8 * brief["compared"] > 0
    assert long["same_decision"] < 0.2 * long["compared"]

    # Free text has paths and scores, but is no part of DAR.
    assert placebo["differences"]["agreement"]["dar"]["cases"] == 36
    assert placebo["differences"]["agreement"]["tar_seq"]["cases"] == 53
    retention = {
        name: each["scores"]["retention"]["mean"]["point"] for name, each in variants.items()
    }
    assert retention["no-tools"] == pytest.approx(4 / 6) and retention["reference"] == 1


def test_a_fleet_gives_the_same_study(spec, model, fleet, tmp_path):
    # These three need the snapshot, the code tool's files and the faults to reach the worker.
    study = yaml.safe_load(spec.read_text())
    kept = {name: study["variants"][name] for name in ("reference", "code-only", "brief-outage")}
    spec.write_text(
        yaml.safe_dump(study | {"variants": kept, "sample_rate": 0.08}, sort_keys=False)
    )
    # Outside the checkout, like the fleet: inside a clean one, the manifest gains a git_sha.
    local = json.loads(dfah("study", spec, "--json", cwd=tmp_path).stdout)
    model.answered.clear()
    fleet.coordinator()
    fleet.worker(agent=spec)
    assert figures(fleet.json("study", spec)) == figures(local)
    assert any(each["survival"] and each["survival"]["injected"] for each in local["variants"])
