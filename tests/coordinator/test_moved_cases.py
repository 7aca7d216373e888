"""The cases behind a comparison, and what chance alone would change."""

import json
from collections import Counter
from itertools import product
from math import prod

import pytest

from dfah_coordinator.measures.chance import chance_of_change
from support.tabled import command, run_table

STEADY = [("yes", "ab")] * 3


def usual(counts):
    return {decision for decision, count in counts.items() if count == max(counts.values())}


@pytest.mark.parametrize("replays", [2, 3, 4])
@pytest.mark.parametrize("odds", [(0.5, 0.5), (0.9, 0.1), (0.6, 0.3, 0.1)])
def test_the_baseline_is_what_one_agent_changes_on_average(replays, odds):
    chances = Counter()
    for drawn in product(range(len(odds)), repeat=replays):
        chances[tuple(sorted(drawn))] += prod(odds[each] for each in drawn)
    changed = estimated = 0
    for (a, p), (b, q) in product(chances.items(), repeat=2):
        changed += p * q * usual(Counter(a)).isdisjoint(usual(Counter(b)))
        estimated += p * q * chance_of_change(Counter(a), Counter(b))
    assert estimated == pytest.approx(changed)


@pytest.mark.parametrize(("most", "other"), [(2, 0), (3, 0), (9, 1), (40, 10)])
def test_a_plain_reversal_is_not_put_down_to_chance(most, other):
    assert chance_of_change({"yes": most, "no": other}, {"yes": other, "no": most}) == 0


def test_a_worse_run_lists_the_cases_that_were_lost_and_that_began_to_vary(tmp_path):
    before = dict.fromkeys([*(f"c{n}" for n in range(30)), "worst", "lost", "same"], STEADY)
    after = dict.fromkeys(before, [*STEADY[:2], ("yes", "a")]) | {
        "worst": [("yes", "ab"), ("yes", "a"), ("yes", "b")],
        "lost": [*STEADY[:2], (None, "")],
        "same": STEADY,
        "mended": STEADY,
    }
    run_table(tmp_path / "old/run", before | {"mended": after["c0"]})
    run_table(tmp_path / "new/run", after)
    runs = ("compare", tmp_path / "old/run", tmp_path / "new/run")

    found = json.loads(command(*runs, "--json").stdout)
    printed = command(*runs, "--report", tmp_path / "page.html").stdout

    ids = [case["case_id"] for case in found["moved_cases"]]
    assert (found["verdict"], found["changed_cases"]) == ("worse", [])
    assert (ids[:2], ids[-1], len(ids)) == (["lost", "worst"], "mended", 33)
    for text in (printed, (tmp_path / "page.html").read_text()):
        for said in ("old/run", "new/run", "Lost: ineligible in B", "TARseq 1.000 → 0.333"):
            assert said in text
