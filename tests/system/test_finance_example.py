"""The example study, as a user runs it."""

import csv
import json
import runpy
from fractions import Fraction

import pytest

from support.processes import REPOSITORY, dfah

EXAMPLE = REPOSITORY / "examples/finance_study"
SPEC = EXAMPLE / "study.yaml"
TIMES = ("latency_ms", "time_to_first_token_ms")


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    # Outside the checkout, like the fleet: inside a clean one, the manifest gains a git_sha.
    done = dfah("study", SPEC, "--out", folder, cwd=folder)
    return folder, done.stdout, json.loads((folder / "study.json").read_text())


def verdicts(study, name):
    (variant,) = [each for each in study["variants"] if each["name"] == name]
    return {
        measure: (paired["verdict"], (paired["point"] > 0) - (paired["point"] < 0))
        for by_measure in variant["differences"].values()
        for measure, paired in by_measure.items()
    }


def without_places_and_times(study):
    study = json.loads(json.dumps(study))
    for variant in study["variants"]:
        del variant["run"]
        for name in TIMES:
            variant["usage"].pop(name)
            variant["differences"].get("usage", {}).pop(name, None)
    return study


def test_the_truth_follows_from_the_accounts_without_the_agent():
    accounts = runpy.run_path(str(EXAMPLE / "filings.py"))["ACCOUNTS"]
    rows = list(csv.DictReader((EXAMPLE / "cases.csv").read_text().splitlines()))
    assert {row["task"] for row in rows} == {"retrieval", "computation"}
    for row in rows:
        (revenue, profit), earlier = (
            accounts[row["company"]][int(row["year"])],
            accounts[row["company"]][2023],
        )
        truth = {
            "revenue": revenue,
            "profit": profit,
            "margin": Fraction(profit, revenue),
            "revenue multiple": Fraction(revenue, earlier[0]),
            "profit multiple": Fraction(profit, earlier[1]),
        }[row["ask"]]
        assert Fraction(row["expected"]) == round(Fraction(truth), 6)


def test_the_planted_differences_come_out_and_the_identical_pair_does_not(local):
    folder, printed, study = local
    planted = {
        "no-tools": {
            "accuracy": ("worse", -1),
            "unsupported_numbers": ("worse", 1),
            "tool_recall": ("worse", -1),
            "dar": ("worse", -1),
            "cost_usd": ("better", -1),
        },
        "batched": {
            "accuracy": ("inconclusive", 0),
            "tool_precision": ("better", 1),
            "model_calls": ("better", -1),
            "cost_usd": ("better", -1),
        },
    }
    for name, differences in planted.items():
        assert differences.items() <= verdicts(study, name).items()
    twin = verdicts(study, "one-a-turn-again")
    assert {verdict for verdict, _ in twin.values()} == {"inconclusive"} and len(twin) == 11
    kinds = [kind for variant in study["variants"] for kind in variant["differences"].values()]
    assert study["interval_level"] == max(each["level"] for kind in kinds for each in kind.values())
    assert (study["cases"], study["warnings"]) == (32, [])
    assert (
        "0.250 (96/96)" in printed
        and "Cost against accuracy" in (folder / "study.html").read_text()
    )
    for variant in study["variants"]:
        with open(f"{variant['run']}/plan.json") as plan:
            assert json.load(plan)["design"]["snapshot_sha256"] == study["snapshot_sha256"]


def test_a_fleet_gives_the_same_study(local, fleet):
    fleet.coordinator()
    fleet.worker(agent=SPEC)
    fleet.worker(agent=SPEC)
    assert without_places_and_times(fleet.json("study", SPEC)) == without_places_and_times(local[2])
