"""A study's file, its rounds, its budget and its snapshot."""

import asyncio
import json
import sys
from collections import Counter
from dataclasses import replace

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import dfah
from dfah._files.study import read_study
from dfah._loading.studies import load_study
from dfah._loops import run_blocking
from dfah._pages.study import study_page
from dfah._runtime.local_study import LocalStudyRuntime
from dfah_coordinator.runs.view import RunView
from dfah_coordinator.studies.rounds import RoundState, next_round
from dfah_coordinator.studies.running import StudyInterrupted, StudyRunner, outline_of
from dfah_coordinator.studies.summary import summarise
from dfah_protocol.errors import ConfigurationError
from dfah_storage.directory import DirectoryStore
from dfah_storage.locations import open_store
from support.chat_server import ChatServer, Failure, Reply
from support.processes import dfah as run_dfah

AGENTS = """
from itertools import count

from support.scripted import answer, make_agent

calls, real_calls, ticks, on_call = [], [], count(), []

async def lookup(**arguments):
    real_calls.append(arguments)
    return next(ticks)

def make(model, cost=0.0, asks="price"):
    async def play(case, context):
        seen = await context.tools.call("lookup", case=case.case_id, asks=asks)
        calls.append((model, case.case_id, context.idempotency_key, seen, dict(case.metadata)))
        for hook in on_call:
            hook()
        return answer(case, context, cost_usd=cost, model=model)
    return make_agent(play, lookup=lookup, model=model)
"""
PAIR = {"cheap": {"model": "a", "cost": 0.01}, "dear": {"model": "b", "cost": 0.1}}


@pytest.fixture
def write(tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)

    def write_study(cases=12, **keys):
        listed = [
            {"case_id": f"c{n}", "input": n, "metadata": {"expected": "yes"}} for n in range(cases)
        ]
        suite = {"suite_id": "s", "suite_version": "1.0.0", "decisions": ["yes", "no"]}
        (tmp_path / "suite.json").write_text(json.dumps(suite | {"cases": listed}))
        spec = {"suite": "suite.json", "agent": "agents:make", "variants": PAIR} | keys
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
        return tmp_path / "study.yaml"

    return write_study


def run(spec, stop_after=None, **flags):
    async def main():
        async def nothing(_view):
            pass

        file, stop = read_study(spec, flags | {"concurrency": 4}), asyncio.Event()
        study, served = load_study(file, to_run=True)
        runtime = LocalStudyRuntime(DirectoryStore(spec.parent / "runs"), served, file.run)
        running = StudyRunner(study, runtime, nothing)
        if stop_after:
            agents().on_call.append(lambda: len(agents().calls) == stop_after and stop.set())
        await running.run(stop)
        return await summarise(outline_of(study, running.so_far), running.so_far)

    return run_blocking(main())


def agents():
    return sys.modules["agents"]


def covered(model):
    return Counter(case for made_by, case, *_ in agents().calls if made_by == model)


def test_a_short_budget_buys_the_same_cases_of_every_variant_and_a_higher_one_continues(write):
    spec = write(max_episode_cost_usd=0.1)
    short = run(spec, budget_usd=2)
    # A case costs $0.33 and reserves $0.60: the sixth would need $1.65 + $0.60.
    assert (short.stop, short.cases, short.charged_usd) == ("budget", 5, 1.65)
    assert covered("a") == covered("b") and set(covered("a").values()) == {3}
    assert "covers 5 of 12 cases" in short.warnings[0]

    full = run(spec, budget_usd=5)
    assert (full.stop, full.cases, full.charged_usd) == ("finished", 12, 3.96)
    assert replace(run(spec, budget_usd=5), warnings=[]) == full
    assert len(agents().calls) == len({key for _, _, key, *_ in agents().calls}) == 72
    assert all(metadata == {} for *_, metadata in agents().calls)


def test_variants_stay_within_a_round_of_each_other_across_an_interruption(write):
    spec = write(cases=16)
    with pytest.raises(StudyInterrupted):
        run(spec, stop_after=30)
    assert 30 <= len(agents().calls) < 96
    assert [variant.eligible_groups for variant in run(spec).variants] == [16, 16]
    assert len(agents().calls) == 96
    for start in range(0, 96, 24):
        assert Counter(call[0] for call in agents().calls[start : start + 24]) == {"a": 12, "b": 12}


@pytest.mark.slow
def test_private_workers_play_variants_whose_tools_differ(write, server):
    variants = {"with": {}, "without": {"tools": []}}
    spec = write(cases=2, agent="agent.yaml", variants=variants, scorers=["accuracy"])
    done = run_dfah("study", spec, "--workers", 1, "--json", cwd=spec.parent)
    summaries = [each["scores"]["accuracy"] for each in json.loads(done.stdout)["variants"]]
    assert [each["scored"] for each in summaries] == [6, 6]
    assert Counter(len(request.tool_names) for request in server.requests) == {0: 6, 1: 6}


def test_a_cost_above_its_reservation_stops_the_study(write):
    summary = run(write(budget_usd=5, max_episode_cost_usd=0.05))
    assert summary.stop == "overrun" and summary.cases <= 4
    assert {variant.episodes for variant in summary.variants} == {3 * summary.cases}


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 500), st.integers(0, 3)), min_size=1),
    st.integers(0, 2),
    st.integers(0, 5000),
)
def test_a_round_never_reserves_more_than_the_budget(runs, refill, budget):
    standings = [RoundState(30, done, 3, spent, 10, refill, lost) for done, spent, lost in runs]
    reached = min(each.released_groups for each in standings)
    if (target := next_round(standings, budget)) is not None:
        assert sum(each.cap_to_reach(target) for each in standings) <= budget
    elif reached < 30:
        assert sum(each.cap_to_reach(reached + 1) for each in standings) > budget


def test_every_variant_gets_the_responses_that_were_recorded_once(write, tmp_path):
    variants = PAIR | {"curious": {"model": "c", "asks": "volume"}}
    spec = write(cases=4, variants=variants, snapshot={"file": "s.json", "record_with": ["cheap"]})
    summary = run(spec)
    assert len(agents().real_calls) == 8
    replayed = agents().calls[8:]
    assert len(replayed) == 36, "an answer is never cached"
    assert len({(case, seen) for model, case, _, seen, _ in replayed if model != "c"}) == 4
    assert [variant.snapshot_misses for variant in summary.variants] == [0, 0, 12]
    assert summary.charged_usd == pytest.approx(8 * 0.01 + 12 * 0.11)

    assert run(spec, name="../Étude 2").snapshot_sha256 == summary.snapshot_sha256
    assert len(agents().real_calls) == 8
    with pytest.raises(dfah.ConfigurationError, match="not recorded for case 'c4'"):
        run(write(cases=5, snapshot={"file": "s.json"}), name="larger")
    file = tmp_path / "s.json"
    file.write_text(file.read_text().replace('"result":', '"result":1', 1))
    with pytest.raises(dfah.ConfigurationError, match="not the one that its hash names"):
        run(spec, name="edited")


def test_a_budget_that_cannot_finish_the_snapshot_is_refused_unspent(write):
    with pytest.raises(dfah.ConfigurationError, match="recording the snapshot"):
        run(write(snapshot=True, budget_usd=2, max_episode_cost_usd=0.1))
    assert not agents().calls


@pytest.fixture
def server(tmp_path):
    with ChatServer(lambda _request: "DECISION: yes") as running:
        setup = {"endpoint": running.url, "model": "m", "stream": True, "tools": ["agents:lookup"]}
        setup["settings"] = {"temperature": 0, "seed": 1}
        (tmp_path / "agent.yaml").write_text(yaml.safe_dump(setup))
        yield running


def test_lists_in_the_overrides_of_a_ready_agent_expand_to_a_grid(write, server):
    grid = {"model": ["<b>", "1.10"], "settings": {"temperature": [0, 1], "stop": ["x", "y"]}}
    variants = {"plain": {"tools": [], "settings": {"seed": None}}, "grid": grid}
    summary = run(write(cases=1, agent="agent.yaml", variants=variants, scorers=["accuracy"]))

    assert [variant.name for variant in summary.variants][:3] == [
        "plain",
        "grid[model=<b>,temperature=0]",
        "grid[model=<b>,temperature=1]",
    ]
    sent = Counter(
        (r.body["model"], r.body["temperature"], r.body.get("seed"), len(r.tool_names))
        for r in server.requests
    )
    gridded = {(model, heat, 1, 1): 3 for model in ("<b>", "1.10") for heat in (0, 1)}
    assert sent == {("m", 0, None, 0): 3} | gridded
    first = summary.variants[0]
    assert first.usage["time_to_first_token_ms"].reported == 3 and first.usage["cost_usd"] is None
    assert summary.warnings[0].startswith("each variant: the cost of 3 of 3 attempts is unknown")
    page = study_page(summary)
    assert "model=&lt;b&gt;" in page and "model=<b>" not in page and "$0" not in page


def test_a_refused_key_halts_the_study_which_then_resumes_within_its_budget(write, server):
    server.script = lambda request: Failure(401) if request.body["model"] == "b" else "DECISION: no"
    variants = {"a": {"model": "a"}, "b": {"model": "b"}}
    spec = write(cases=20, agent="agent.yaml", variants=variants, max_episode_cost_usd=0.01)
    halted = run(spec, budget_usd=1.2)
    assert halted.stop == "halted" and halted.cases < 20
    assert any("check the API key" in warning for warning in halted.warnings)

    server.script = lambda _request: "DECISION: no"
    resumed = run(spec, budget_usd=1.2)
    assert (resumed.stop, resumed.charged_usd, len(server.requests)) == ("finished", 1.2, 120)


def test_lost_episodes_are_counted_by_cause_and_refilled_on_request(write, server):
    def fails_once(_request):
        return Failure(503) if len(server.requests) == 1 else Reply("DECISION: yes")

    server.script = fails_once
    spec = write(cases=1, variants={"only": "agent.yaml"})
    lost = run(spec)
    assert lost.variants[0].failures == {"provider_unavailable": 1}
    assert lost.warnings[-1].startswith("--refill 1 ")
    refilled = run(spec, refill=1)
    (only,) = refilled.variants
    assert (only.eligible_groups, only.failures, len(server.requests)) == (1, {}, 4)
    assert (only.refilled, only.failure_rate) == ({"provider_unavailable": 1}, 1 / 3)
    assert any("1 of them refilled" in warning for warning in refilled.warnings)
    assert not any("nothing was played" in warning for warning in refilled.warnings)
    assert run(spec, refill=1).warnings[0].startswith("nothing was played")


def test_a_variant_that_raises_loses_accuracy_and_is_shown_to_fail_more(write, tmp_path):
    raising = "        assert model == 'a' or context.replay_index\n        seen ="
    (tmp_path / "agents.py").write_text(AGENTS.replace("        seen =", raising))
    summary = run(write(scorers=["accuracy"]))
    dear = summary.variants[1]
    assert dear.scores["accuracy"].mean.point == pytest.approx(2 / 3)
    assert dear.differences["scores"]["accuracy"].verdict == "worse"
    assert dear.differences["failures"]["failure_rate"].verdict == "worse"
    assert "12 failed, counted as the worst score" in study_page(summary)


def test_a_study_shows_the_failed_calls_of_a_dead_tool(write, tmp_path):
    dead = AGENTS.replace("return next(ticks)", "raise OSError").replace(
        "seen = await", "seen = None\n        with suppress(Exception):\n            await"
    )
    (tmp_path / "agents.py").write_text("from contextlib import suppress\n" + dead)
    summary = run(write(cases=1, tool_errors_as_steps=True))
    assert [vars(each) for each in summary.variants[0].failed_tool_calls] == [
        {"tool": "lookup", "calls": 3, "failed": 3, "causes": {}}
    ]
    assert summary.warnings[0].startswith("each variant: 3 of 3 tool calls failed")
    assert "lookup</bdi>: 3 of 3" in study_page(summary)


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"baseline": "cheep"}, r"line \d+: baseline: .*did you mean 'cheap'"),
        ({"variants": {"g": {"model": ["a", "b"]}}, "baseline": "g"}, "name one of the grid"),
        ({"variants": {"g": {"model": list("abcdefghi"), "cost": [*range(8)]}}}, "at most 64"),
        ({"variants": {"g": {"model": []}}}, "an empty list"),
        ({"variants": {"g": {"model": "a", "colour": 1}}}, "variants.g: .*'colour'"),
        ({"variants": {"g": {"model": "a", "asks": ["x", "y"]}}}, "have one manifest"),
        ({"variants": {"g": {}}, "agent": None}, "name its `agent`"),
        ({"replays": 1}, "replays"),
        ({"budget_usd": 0.5, "max_episode_cost_usd": 0.1}, "one case of every variant"),
        ({"snapshot": {"live_tools": ["lokup"]}}, "no variant has a tool named 'lokup'"),
    ],
)
def test_a_bad_study_is_refused_before_anything_runs(write, tmp_path, keys, complaint):
    with pytest.raises(dfah.ConfigurationError, match=complaint):
        run(write(**keys))
    assert not (tmp_path / "runs").exists()


def test_a_cap_on_open_episodes_is_divided_among_the_variants(write):
    spec = write(cases=2, max_in_flight=5)

    for variant in run(spec).variants:
        assert (
            run_blocking(RunView.open(open_store(variant.run))).history.controls.max_in_flight == 2
        )
    with pytest.raises(ConfigurationError, match="divided among 2 runs"):
        run(spec, max_in_flight=1)
