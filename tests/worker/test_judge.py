"""The ready judge, against a scripted model on loopback."""

import json

import pytest
from click.testing import CliRunner

import dfah
from dfah._loading.scorers import load_scorers
from dfah._loops import run_blocking
from dfah.cli import cli
from dfah_coordinator.evidence.locations import read_report
from dfah_coordinator.measures.scores import ScoreTally
from dfah_coordinator.measures.usage import UsageTally
from support.chat_server import ChatServer, Failure, Reply
from support.graded import JUDGE_USD, verdict, write_judge
from support.processes import dfah as run_dfah
from support.scripted import PARAMETERS, answer, make_agent, make_suite

NAMES = ["model_judged_clarity", "model_judged_risk_awareness", "model_judged_unsupported_claims"]


def judged(folder, script, *, cases=1, cost=0.01, priced=True, **options):
    async def lookup(**_arguments):
        return {"price": 17}

    async def play(case, context):
        await context.tools.call("lookup")
        return answer(case, context, cost_usd=cost)

    agent, outcomes, usage = make_agent(play, lookup=lookup, cases=cases), [], UsageTally()
    with ChatServer(script) as server:
        rubric, prices = write_judge(folder, server.url)
        options |= {"scorers": [str(rubric)], "prices": prices if priced else None}
        dfah.Replay(suite=agent.suite, out=folder / "run", replays=2, **options).run(agent)
    observers = [lambda group: outcomes.extend(filter(None, group.replays)), usage]
    return run_blocking(read_report(folder / "run", observers)), outcomes, usage, server.requests


def test_one_call_gives_every_score_and_the_budget_pays_for_it(tmp_path):
    reading, outcomes, usage, requests = judged(
        tmp_path,
        lambda _: f"Here it is:\n```json\n{verdict(4, '2', [True, False, False, True])}\n```",
        cases=5,
        budget_usd=0.2,
        estimated_max_episode_cost_usd=0.03,
    )
    # Without the judge's fee, the budget would buy all five cases.
    assert (reading.stop, len(outcomes), len(requests)) == ("budget", 6, 6)
    assert reading.report.total_cost_usd == pytest.approx(6 * (0.01 + JUDGE_USD))
    assert usage.spreads()["cost_usd"].median == 0.01
    assert all(
        each.extras.scores == dict(zip(NAMES, (4, 2, 0.5), strict=True)) for each in outcomes
    )
    assert "- risk_awareness: Names the risks." in requests[0].contents("system")[0]
    assert json.loads(requests[0].user_text)["tool_calls"][0]["result"] == {"price": 17}


@pytest.mark.parametrize(
    ("reply", "scores", "fee"),
    [
        (verdict(9, 3, [True]), (None, 3, 0), JUDGE_USD),
        (verdict(True, "nan", ["no"]), (None, None, None), JUDGE_USD),
        (verdict(2, 3, []), (2, 3), JUDGE_USD),
        (verdict(5, 5, []) + verdict(1, 1, []), (None, None, None), JUDGE_USD),
        (Reply(verdict(2, 3, []), usage=None, finish_reason="length"), (None, None, None), 0.04),
        (Failure(429), (None, None, None), 0),
        (Failure(500), (None, None, None), 0.04),
    ],
)
def test_what_is_not_understood_is_no_score_and_is_still_charged(tmp_path, reply, scores, fee):
    _, outcomes, _, requests = judged(
        tmp_path, lambda _: reply, estimated_max_episode_cost_usd=0.05
    )
    assert len(requests) == 2
    assert outcomes[0].extras.scores == dict(zip(NAMES, scores, strict=False))
    assert (outcomes[0].error_kind, outcomes[0].cost_usd) == (None, pytest.approx(0.01 + fee))


def test_a_judge_with_no_price_is_charged_the_reservation(tmp_path):
    options = {"priced": False, "estimated_max_episode_cost_usd": 0.05}
    reading, *_ = judged(tmp_path, lambda _: verdict(1, 1, []), **options)
    assert (reading.report.total_cost_usd, reading.tally.score_doubts) == (
        0.1,
        {"unpriced_judge": 2},
    )


@pytest.mark.parametrize("priced", [True, False])
def test_a_cost_limit_is_not_met_while_the_judges_cost_is_unknown(tmp_path, priced):
    judged(tmp_path, lambda _: verdict(1, 1, []), priced=priced)
    (policy := tmp_path / "policy.yaml").write_text("max_cost_per_case_usd: 1\n")
    done = CliRunner().invoke(cli, ["gate", str(tmp_path / "run"), str(policy)])
    assert done.exit_code == (0 if priced else 1), done.output


def test_the_judge_is_not_asked_once_the_reservation_is_spent(tmp_path):
    reading, _, _, requests = judged(tmp_path, None, estimated_max_episode_cost_usd=0.01)
    assert not requests and reading.tally.scorer_failures == dict.fromkeys(NAMES, 2)


def test_a_rubric_for_some_tasks_neither_pays_for_nor_counts_the_others(tmp_path):
    async def play(case, context):
        if case.input == 2:
            raise RuntimeError("it fails")
        return answer(case, context)

    tasks = ("report", "sum", "sum")
    cases = [dfah.Case(case_id=f"c{n}", input=n, task=task) for n, task in enumerate(tasks)]
    suite = make_suite(1).model_copy(update={"cases": tuple(cases)})
    fields = {"provider": "test", "model": "m", "adapter": "scripted", "git_sha": "0" * 40}
    manifest = dfah.build_manifest(suite, request_parameters=PARAMETERS, **fields)
    agent = dfah.agent(play, manifest=manifest, suite=suite, tools=make_agent(play).tools)
    with ChatServer(lambda _: verdict(4, 4, [])) as server:
        rubric, _ = write_judge(tmp_path, server.url)
        rubric.write_text(rubric.read_text() + "tasks: [report]")
        dfah.Replay(suite=suite, out=tmp_path / "run", scorers=[str(rubric)]).run(agent)
    tally = ScoreTally(load_scorers([str(rubric)]))
    run_blocking(read_report(tmp_path / "run", [tally]))
    assert (len(server.requests), tally.summaries()[NAMES[0]].mean.point) == (3, 4)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [("--isolation", "process"), ("--workers", "2")])
def test_other_processes_load_the_judge(tmp_path, flags):
    with ChatServer(lambda _: verdict(4, 2, [True])) as server:
        write_judge(tmp_path, server.url)
        words = ["--agent", "dfah.demo:toy_agent", "--scorer", "rubric.yaml", "--out", "run"]
        run_dfah("run", *words, "--prices", "prices.yaml", *flags, cwd=tmp_path)
    reading = run_blocking(read_report(tmp_path / "run"))
    assert not reading.tally.scorer_failures
    assert reading.report.total_cost_usd == pytest.approx(reading.tally.episodes * JUDGE_USD)


@pytest.mark.parametrize(
    ("file", "old", "new", "complaint"),
    [
        ("rubric", "judge: judge.yaml", "", "give `judge`"),
        ("rubric", "judge.yaml", "other.yaml", "there is no file"),
        ("rubric", "clarity", "Answer", "'answer' is taken"),
        ("rubric", "clarity", "risk-awareness", "'risk_awareness' is taken"),
        ("rubric", "criteria", "lowest: 5\ncriteria", "less than highest"),
        ("judge", "model:", "tools: [a:b]\nmodel:", "a judge has no tools"),
        ("judge", "model:", "api_key_env: NO_SUCH_KEY\nmodel:", "NO_SUCH_KEY is not set"),
    ],
)
def test_a_judge_that_cannot_work_is_refused(tmp_path, file, old, new, complaint):
    rubric, _ = write_judge(tmp_path, "http://127.0.0.1:1/v1")
    path = tmp_path / f"{file}.yaml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(dfah.ConfigurationError, match=complaint):
        load_scorers([str(rubric)])
