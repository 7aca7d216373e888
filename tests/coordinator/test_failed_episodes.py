"""What failed episodes do to scores, and to the verdicts of a study."""

import json
from math import inf, nan

import pytest
from msgspec.structs import replace

from dfah._loading.scorers import load_scorers, reference_of
from dfah_coordinator.measures.groups import measure_group
from dfah_coordinator.measures.scores import ScoreTally, described
from dfah_coordinator.studies.differences import add_differences
from dfah_coordinator.studies.results import VariantTally
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.pack import RATE_LIMITED, Extras, Outcome
from dfah_protocol.formats.plan import Design, Scorer
from dfah_protocol.plan import Plan
from dfah_protocol.states import ChannelState, EpisodeStatus
from support.runs import replay
from support.scripted import answer, make_agent
from support.tabled import command

SHARE = Scorer("score", "1", is_share=True)
NO_RANGE = Scorer("score", "1")


def scored(score):
    return Outcome(
        *(0, 0, EpisodeStatus.VALID, 0, 0, 0.0, True),
        decision="yes" if score else "no",
        trajectory_state=ChannelState.OBSERVED_EMPTY,
        extras=None if score is None else Extras(scores={"score": score}),
    )


def failed(kind):
    return Outcome(0, 0, EpisodeStatus.PROVIDER_ERROR, 0, 0, 0.0, False, error_kind=kind)


RIGHT, WRONG, RAISED, LOST = scored(1.0), scored(0.0), failed("KeyError"), failed(RATE_LIMITED)


def case(*replays, superseded=()):
    numbered = [replace(each, episode=number) for number, each in enumerate(replays)]
    return measure_group("case", "task", numbered, list(superseded))


def summary(scorer, *replays):
    tally = ScoreTally([scorer])
    tally(case(*replays))
    return tally.summaries()["score"]


@pytest.mark.parametrize(
    ("scorer", "other", "mean"),
    [
        (SHARE, RAISED, 0.5),
        (SHARE, failed("episode_timeout"), 0.5),
        (SHARE, failed("trace_run_failed"), 0.5),
        (SHARE, LOST, 1),
        (SHARE, failed("trace_no_spans"), 1),
        (Scorer("score", "1", lowest=-3), RAISED, -1),
        (Scorer("score", "1", higher_is_better=False, lowest=1, highest=5), RAISED, 3),
    ],
)
def test_only_an_episode_that_failed_by_its_own_doing_gets_the_worst_score(scorer, other, mean):
    assert summary(scorer, RIGHT, other).mean.point == mean


def test_a_case_with_nothing_to_score_is_not_made_wrong_by_a_failure():
    assert summary(SHARE, scored(None), RAISED).mean is None
    assert summary(SHARE, RAISED, RAISED).mean.point == 0


@pytest.mark.parametrize("name", ["accuracy", "retention", "tool_precision", "tool_recall"])
@pytest.mark.parametrize("status", [EpisodeStatus.PARSE_FAILURE, EpisodeStatus.TOOL_ERROR])
def test_a_failed_answer_is_not_wrong_where_there_is_no_ground_truth(name, status):
    answered = replace(failed(status.value), status=status, tokens=(1, 1, 0, 0))
    tally = ScoreTally([Scorer(name, "1", is_share=True), SHARE])
    tally(case(answered, answered))
    assert [each.failed_as_worst for each in tally.summaries().values()] == [0, 2]


def test_failures_that_cannot_be_scored_are_named():
    assert "1 failed, left out" in described(summary(NO_RANGE, RIGHT, RAISED))


def verdicts(scorer, baseline, variant):
    plan = Plan(
        manifest=make_agent(answer).manifest,
        design=Design(replays=3, seed=0, sample_rate=1, episode_timeout_s=None, scorers=(scorer,)),
        suite_cases_total=len(baseline),
        case_ids=tuple(map(str, range(len(baseline)))),
        tasks=("task",) * len(baseline),
    )
    tallies = VariantTally(plan, len(baseline)), VariantTally(plan, len(variant))
    for tally, groups in zip(tallies, (baseline, variant), strict=True):
        for group in groups:
            tally(group)
    result = tallies[1].result("variant", "", "")
    add_differences(tallies[0], [(tallies[1], result)])
    return {name: d.verdict for kind in result.differences.values() for name, d in kind.items()}


@pytest.mark.parametrize("scorer", [SHARE, NO_RANGE])
def test_a_variant_that_raises_when_it_would_be_wrong_is_not_better(scorer):
    honest = [case(RIGHT, RIGHT, WRONG)] * 20 + [case(RIGHT, RIGHT, RIGHT)] * 20
    evasive = [case(RIGHT, RIGHT, RAISED if 10 <= n < 35 else RIGHT) for n in range(40)]
    found = verdicts(scorer, honest, evasive)
    assert (found["score"], found["dar"]) == ("inconclusive", "inconclusive")
    assert found["failure_rate"] == "worse"
    assert verdicts(scorer, evasive, honest)["score"] == "inconclusive"


def test_one_failure_does_not_hide_a_real_gain():
    better = [case(RIGHT, RIGHT, RIGHT)] * 39 + [case(RIGHT, RIGHT, RAISED)]
    found = verdicts(NO_RANGE, [case(RIGHT, RIGHT, WRONG)] * 40, better)
    assert (found["score"], found["dar"]) == ("better", "better")


def test_refilled_attempts_count_in_the_failure_rate_but_not_in_the_score():
    refilled = case(RIGHT, RIGHT, RIGHT, superseded=[LOST])
    found = verdicts(SHARE, [case(RIGHT, RIGHT, RIGHT)] * 20, [refilled] * 20)
    assert (found["score"], found["failure_rate"]) == ("inconclusive", "worse")


def scorer_of_stars(given, **declared):
    def stars(_answer):
        return given

    vars(stars).update(declared, version=str(given))
    return stars


def stars_of_a_run(out, scorer):
    def play(case, context):
        if (case.case_id, context.replay_index) == (agent.suite.cases[0].case_id, 0):
            raise KeyError
        return answer(case, context)

    agent = make_agent(play, cases=2)
    replay(agent, out, replays=3, scorers=[scorer])
    return json.loads(command("analyze", out, "--json").stdout)["scores"]["stars"]


def test_a_run_uses_the_range_that_its_scorer_declares(tmp_path):
    found = stars_of_a_run(tmp_path, scorer_of_stars(4, lowest=1, highest=5))
    assert (found["scored"], found["failed_as_worst"], found["mean"]["point"]) == (5, 1, 3.5)
    assert 1 <= found["mean"]["low"] < found["mean"]["high"] <= 5


def test_a_score_outside_the_declared_range_is_a_scorer_failure(tmp_path):
    found = stars_of_a_run(tmp_path, scorer_of_stars(7, lowest=1, highest=5))
    assert (found["scored"], found["scorer_failures"]) == (0, 5)


@pytest.mark.parametrize(
    "declared",
    [{"lowest": "1"}, {"highest": nan}, {"lowest": inf}, {"lowest": 5, "highest": 1}],
)
def test_a_range_that_makes_no_sense_is_refused(declared):
    with pytest.raises(ConfigurationError, match=r"stars\.(low|high)est is"):
        load_scorers([reference_of(scorer_of_stars(1, **declared))])
