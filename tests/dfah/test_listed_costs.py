"""What `dfah runs`, `dfah status` and the console say that a run cost."""

import json
import re
import shutil

import pytest

import dfah
from support.consoles import console_in_thread
from support.processes import DATA
from support.runs import replay
from support.scripted import answer, make_agent

pytestmark = pytest.mark.slow

BUDGET = {"budget_usd": 9, "estimated_max_episode_cost_usd": 0.5}
# The cost of each of two cases, the run's limits, and what is shown. None is tokens with no price.
RUNS = {
    "known": ((0.25, 0.25), BUDGET, "$1.00 of $9.00"),
    "unknown": ((None, None), {}, "unknown"),
    "partly": ((0.25, None), {}, "at least $0.50"),
    "reserved": ((0.25, None), BUDGET, "at least $0.50 ($1.50 of $9.00 charged)"),
    "silent": ((0.0, 0.0), {}, "not reported"),
}


def costing(costs):
    async def play(case, context):
        cost = costs[case.case_id == "c0001"]
        usage = dfah.Usage(input_tokens=5 if cost is None else 0)
        return answer(case, context, cost_usd=cost).model_copy(update={"usage": usage})

    return make_agent(play, cases=2)


def test_a_cost_that_is_not_known_is_never_listed_as_zero(command, tmp_path):
    for name, (costs, limits, _) in RUNS.items():
        replay(costing(costs), tmp_path / name, replays=2, **limits)

    lines = command("runs", "--store", tmp_path).stdout.splitlines()[1:]
    listed = json.loads(command("runs", "--store", tmp_path, "--json").stdout)
    with console_in_thread(tmp_path) as console:
        page = console.get("/").text
    cells = re.findall(r'data-label="Cost">(.*?)</td>', page)

    expected = [shown for *_, shown in RUNS.values()]
    assert [re.split(r"\s\s+", line)[-3] for line in lines] == expected
    assert [" ".join(re.sub("<.*?>", " ", cell).split()) for cell in cells] == expected[::-1]
    for name, shown, status in zip(RUNS, expected, listed, strict=True):
        assert f"cost {shown}\n" in command("status", tmp_path / name).stdout
        assert json.loads(command("status", tmp_path / name, "--json").stdout) == status
    reserved = listed[3]["progress"]
    assert [reserved[key] for key in ("spent_usd", "known_cost_usd", "unknown_costs")] == [
        1.5,
        0.5,
        2,
    ]


def test_a_seal_that_does_not_count_unknown_costs_is_not_listed_as_exact(command, tmp_path):
    shutil.copytree(DATA / "golden/0.2.0/stored/studies/finished/runs", tmp_path / "runs")
    lines = command("runs", "--store", tmp_path / "runs").stdout.splitlines()[1:]
    assert lines and all("about $" in line for line in lines)
