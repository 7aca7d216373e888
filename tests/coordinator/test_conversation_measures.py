"""What reports say of turns, of requests that vary, and of answers with no decision."""

import csv
import json
from itertools import count, pairwise
from random import Random

import pytest
import yaml

import dfah
from dfah.metrics import tar
from dfah_coordinator.measures.alignment import align
from dfah_coordinator.measures.groups import measure_group
from dfah_protocol.formats.pack import IDENTITY_BYTES, Extras, Outcome
from dfah_protocol.states import ChannelState, EpisodeStatus
from support.scripted import PARAMETERS, answer, make_agent, make_suite

FREE = {"answer_type": "free_text"}


def replay(function, out, cases, **settings):
    agent = make_agent(function)
    agent.replays_any_suite = True
    cases = [dfah.Case(case_id=name, **fields) for name, fields in cases.items()]
    suite = make_suite().model_copy(update={"cases": cases})
    return dfah.Replay(suite=suite, out=out, replays=2, **settings).run(agent)


def test_the_same_calls_in_other_turns_part_in_every_rendering(command, tmp_path):
    async def talk(case, context, history):
        if case.input == "one":
            await context.tools.call("lookup")
        if case.input == ("two", "three")[context.replay_index]:
            await context.tools.call("screen")
        return answer(case, context)

    report = replay(talk, tmp_path / "run", {"c": {"turns": ["one", "two", "three"]}})

    (case,) = report.case_reports
    assert (case.tar.seq, case.tar.strong, case.tar.bag) == (0.5, 0.5, 1)
    assert (case.first_divergent_turn, case.unanimous_with_path_change) == (2, True)
    explained = report.explain_case(tmp_path / "run", "c").episodes
    assert [each.turn_ends for each in explained] == [(1, 2, 2), (1, 1, 2)]
    summary = command("analyze", "run", "--report", "page.html", "--markdown", "note.md").stdout
    assert "Replays first part in turn 2 (1 case)" in summary and "paths 0.000" in summary
    assert "first part in turn 2" in (tmp_path / "page.html").read_text()
    assert "turn 2" in (tmp_path / "note.md").read_text()
    shown = json.loads(command("analyze", "run", "--json").stdout)
    assert shown["turns"] == [{"turn": 2, "cases": 1}]
    assert shown["case_reports"][0]["first_divergent_turn"] == 2
    assert "paths part in turn 2" in command("inspect", "run").stdout
    assert "is in turn 2, at step 2" in command("inspect", "run", "--case", "c").stdout
    assert "first part" not in command("analyze", "run", "--only-tools", "lookup").stdout


def outcome_of(turns):
    names = tuple(name for turn in turns for name in turn)
    ends = tuple(sum(map(len, turns[: n + 1])) for n in range(len(turns)))
    return Outcome(
        *(0, 0, EpisodeStatus.VALID, 0, 0, 0.0, True),
        decision="yes",
        trajectory_state=ChannelState.OBSERVED_NONEMPTY if names else ChannelState.OBSERVED_EMPTY,
        tool_names=names,
        tool_identities=bytes(IDENTITY_BYTES * len(names)),
        extras=Extras(turn_ends=ends),
    )


def trajectory_of(outcome):
    calls = [dfah.ToolCall(name=name, execution_state="requested") for name in outcome.tool_names]
    state = outcome.trajectory_state
    return dfah.Trajectory(state=state, tool_calls=calls, turn_ends=outcome.turn_ends)


def test_the_named_turn_is_the_first_that_differs_and_rows_keep_every_path():
    random = Random(17)
    for _ in range(200):
        usual = [random.choices("ab", k=random.randrange(3)) for _ in range(4)]
        paths = [
            [
                t if random.random() < 0.8 else random.choices("ab", k=random.randrange(3))
                for t in usual
            ]
            for _ in range(3)
        ]
        outcomes = list(map(outcome_of, paths))
        group = measure_group("c", "t", outcomes, [])
        first = next((n + 1 for n in range(4) if any(p[n] != paths[0][n] for p in paths)), None)
        aligned = align(group, most_lanes=3, most_steps=50)
        assert group.report.first_divergent_turn == aligned.first_divergent_turn == first, paths
        assert group.report.tar.seq == max(map(paths.count, paths)) / 3
        assert group.report.tar.seq == tar(map(trajectory_of, outcomes))
        assert all(a.turn <= b.turn for a, b in pairwise(aligned.rows))
        for n, lane in enumerate(aligned.lanes):
            shown = [(row.turn, row.cells[n].tool) for row in aligned.rows if row.cells[n].tool]
            path = paths[lane.replays[0]]
            assert shown == [(turn, name) for turn, names in enumerate(path, 1) for name in names]


@pytest.mark.parametrize(
    ("varying", "field", "eligible", "warning"),
    [
        (False, "prompt", 0, "give --varying-requests"),
        (True, "prompt", 1, "includes that of the input; the first request differed in 1 of 1"),
        (True, "model", 0, "the model differed"),
    ],
)
def test_requests_may_differ_only_if_the_plan_says_so(varying, field, eligible, warning, tmp_path):
    clock = count()

    async def talk(case, context):
        request = dfah.WireRequest.from_payload(
            provider="test",
            model="m",
            adapter="scripted",
            payload={field: f"{next(clock)}", **PARAMETERS},
            parameters=PARAMETERS,
        )
        return answer(case, context).model_copy(update={"wire_request": request})

    report = replay(talk, tmp_path, {"c": {"input": "hi"}}, varying_requests=varying)
    assert report.observed_groups == eligible
    assert any(warning in each for each in report.warnings), report.warnings


async def writes(case, context):
    await context.tools.call("screen" if context.replay_index and case.input else "lookup")
    return answer(case, context)


REPORTS = {"a": {"input": 0, "metadata": FREE}, "b": {"input": 1, "metadata": FREE}}


def test_free_text_has_paths_and_never_a_dar(command, policy_file, tmp_path):
    report = replay(writes, tmp_path / "run", REPORTS)

    assert (report.status, report.tar.seq, report.artifacts_verified) == ("complete", 0.75, True)
    assert (report.dar, report.gap, report.flags_per_100_cases) == (None, None, None)
    assert dfah.Report.from_json(tmp_path / "run").case_reports == report.case_reports
    command("verify", "run")
    documents = ("--report", "page.html", "--markdown", "note.md", "--csv", "cases.csv")
    summary = command("analyze", "run", *documents).stdout
    assert "DAR=— TARseq=0.750 gap=— flags/100=—" in summary
    assert "The path varied in 1 of 2 cases" in summary
    assert "Decisions held" not in (tmp_path / "page.html").read_text()
    assert "- DAR: —" in (tmp_path / "note.md").read_text()
    rows = csv.DictReader((tmp_path / "cases.csv").read_text().splitlines())
    assert {(row["dar"], row["gap"], row["pairwise_dar"]) for row in rows} == {("", "", "")}
    intervals = json.loads(command("analyze", "run", "--json").stdout)["intervals"]
    missing = {name for name, found in intervals.items() if found is None}
    assert missing == {"dar", "gap", "pairwise_dar", "flip_rate", "flag_rate"}
    assert "free text" in command("inspect", "run", "--case", "b").stdout

    compared = json.loads(command("compare", "run", "run", "--json").stdout)["differences"]
    assert "tar_seq" in compared and not {"dar", "gap"} & set(compared)
    assert "decision" not in command("compare", "run", "run", "--report", "both.html").stdout
    command("export", "run", "--out", "eee")
    exported = "".join(file.read_text() for file in tmp_path.glob("eee/**/*.json"))
    assert "dfah.tar_seq" in exported and "dfah.dar" not in exported

    lenient = {"min_dar": 0, "min_dar_low": 0, "max_gap": 1, "max_decision_flip_rate": 1}
    lenient["max_unanimous_path_change_rate"] = 1
    policy = lenient | {"max_flags_per_100_cases": 100, "by_task": [lenient | {"task": "default"}]}
    checks = dfah.Gate(dfah.GatePolicy(**policy)).evaluate(report).checks
    assert [each.passed for each in checks if "free text" in str(each.observed)] == [False] * 11
    command("gate", "run", policy_file("min_tar_seq: 0.7"))


def test_in_a_mixed_suite_dar_and_the_gap_are_of_the_cases_that_decide(tmp_path):
    report = replay(writes, tmp_path, {"free": REPORTS["a"], "label": {"input": 1}})
    assert (report.dar, report.tar.seq, report.gap) == (1, 0.75, 0.5)
    assert report.flags_per_100_cases == 100
    assert any("cover only 1 of 2 eligible cases" in each for each in report.warnings)


def test_an_empty_answer_is_no_free_text(tmp_path):
    async def mute(case, context):
        return answer(case, context).model_copy(update={"output_text": "<think>hm</think> "})

    report = replay(mute, tmp_path, REPORTS)
    assert report.observed_groups == 0 and "empty_answer=4" in " ".join(report.warnings)


AGENTS = """
from support.scripted import answer, make_agent

def make(window):
    async def lookup():
        import dfah
        state = dfah.current_episode().state
        state["reads"] = state.get("reads", 0) + 1
        return state["reads"]

    async def talk(case, context, history):
        kept = history[-2 * window :]
        text = " ".join(each["content"] for each in kept if each["role"] == "user") or "ok"
        if case.input in ("turn 2", "and now?"):
            text += f" read {await context.tools.call('lookup')}"
        return answer(case, context, model=f"w{window}").model_copy(update={"output_text": text})

    return make_agent(talk, lookup=lookup, model=f"w{window}")
"""


@pytest.mark.slow
def test_a_study_shows_what_twenty_turns_retain_and_its_snapshot_keeps_their_order(
    command, tmp_path
):
    (tmp_path / "windowed.py").write_text(AGENTS)
    cases = [
        {
            "case_id": f"c{n}",
            "turns": [
                f"my code is K-{n}",
                *(f"turn {turn}" for turn in range(2, 20)),
                {"user": "and now?", "expected": [f"K-{n}", "read 2"]},
            ],
        }
        for n in range(12)
    ]
    suite = {"suite_id": "s", "suite_version": "1.0.0", "answer_type": "free_text", "cases": cases}
    study = {"suite": "suite.yaml", "agent": "windowed:make", "replays": 2, "snapshot": True}
    study |= {"scorers": ["retention"], "variants": {"all": {"window": 20}, "few": {"window": 5}}}
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))

    whole, short = json.loads(command("study", "study.yaml", "--json").stdout)["variants"]

    assert [each["scores"]["retention"]["mean"]["point"] for each in (whole, short)] == [1, 0.5]
    assert short["differences"]["scores"]["retention"]["verdict"] == "worse"
    assert (short["agreement"]["dar"], short["snapshot_misses"]) == (None, 0)
    assert "dar" not in short["differences"]["agreement"]
