import pytest

import dfah
from support.runs import replay
from support.scripted import answer, make_agent


def costing(usd, cases):
    calls = []

    async def play(case, context):
        calls.append((case.case_id, context.replay_index))
        return answer(case, context, cost_usd=usd)

    return make_agent(play, cases=cases), calls


def test_half_the_money_buys_half_the_groups(tmp_path):
    agent, calls = costing(0.01, cases=200)

    report = replay(
        agent, tmp_path, concurrency=16, budget_usd=3, estimated_max_episode_cost_usd=0.01
    )

    assert (report.observed_groups, len(calls), report.total_cost_usd) == (100, 300, 3.0)
    assert (report.partial_reason, report.budget_exceeded) == ("budget ceiling reached", False)


def test_earlier_spend_counts_when_the_run_is_resumed(tmp_path):
    agent, calls = costing(0.01, cases=5)
    limits = {"replays": 2, "estimated_max_episode_cost_usd": 0.01}

    totals = [
        replay(agent, tmp_path, budget_usd=cap, **limits).total_cost_usd
        for cap in (0.06, 0.06, 0.07, 0.10)
    ]

    assert totals == [0.06, 0.06, 0.06, 0.10]
    assert len(calls) == len(set(calls)) == 10


def test_what_an_episode_does_not_spend_buys_more_groups(tmp_path):
    agent, _ = costing(0.01, cases=20)

    report = replay(agent, tmp_path, budget_usd=0.90, estimated_max_episode_cost_usd=0.10)

    assert report.status == "complete"


def test_a_cost_above_the_reservation_stops_releases_until_the_reservation_is_raised(tmp_path):
    agent, calls = costing(0.30, cases=10)

    report = replay(agent, tmp_path, budget_usd=100, estimated_max_episode_cost_usd=0.01)

    assert len(calls) == 3
    assert "more than its reservation" in report.partial_reason
    resumed = replay(agent, tmp_path, budget_usd=100, estimated_max_episode_cost_usd=0.30)
    assert resumed.status == "complete"


def test_a_cap_below_one_group_is_refused_before_anything_is_written(tmp_path):
    agent, _ = costing(0.30, cases=1)

    with pytest.raises(dfah.ConfigurationError, match=r"3 replays reserve \$0.90"):
        replay(agent, tmp_path / "run", budget_usd=0.89, estimated_max_episode_cost_usd=0.30)
    assert not (tmp_path / "run").exists()
