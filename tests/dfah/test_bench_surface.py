"""The names and hashes that programs written for dfah-bench 0.1.3 rely on."""

import dataclasses
from decimal import Decimal
from uuid import UUID

import pydantic
import pytest

import dfah
from dfah import metrics
from dfah_protocol.canonical import content_hash
from dfah_protocol.records.gate import policy_hash
from support.runs import replay
from support.scripted import answer, make_agent

OF_DFAH_BENCH = """
    Agent AgentContractError AgentResult ArtifactError BudgetExceededError CallableAgent Case
    CaseExplanation CaseReport ChannelState ConfigurationError ConformanceReport ConformanceStatus
    DFAHError Decision DispatchState Eligibility EligibilityError EligibilityReasonCount Episode
    EpisodeStatus EveryEvalEverExportResult Gate GatePolicy GateRecord GateResult GateViolationError
    Manifest ManifestMismatchError ParseProvenance PathVariationKind Replay ReplayMode Report
    RunContext Suite SuiteVersionMismatchError TARReport TaskGatePolicy ToolCall ToolExecutionError
    ToolExecutionState ToolRegistry ToolSession ToolSpec Trajectory Usage WireRequest __version__
    agent build_manifest export_every_eval_ever validate_every_eval_ever
"""
OURS = """
Answer Client CurrentEpisode Hooks PathRule ProviderUnavailableError ScoreLimit current_episode
load_agent read_rows recorded_tool traced_agent
"""
SUITE = dfah.Suite(
    suite_id="s",
    suite_version="1.0.0",
    decisions=("yes", "no"),
    cases=[dfah.Case(case_id="c", input=1)],
    tools=[dfah.ToolSpec(name="t", input_schema={"type": "object"})],
)


def test_the_public_names_are_those_of_dfah_bench_and_these_few_more():
    assert len(OF_DFAH_BENCH.split()) == 53
    assert sorted(dfah.__all__) == sorted(f"{OF_DFAH_BENCH} {OURS}".split())
    assert all(getattr(dfah, name) is not None for name in dfah.__all__)


@pytest.mark.parametrize(
    ("value", "digest"),
    [
        ({}, "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a"),
        ([], "4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945"),
        (None, "74234e98afe7498fb5daf1f36ac2d78acc339464f950703b8c019892f982b90b"),
        ("high", "b57c4299afe3cda154124bdb96ceaf618a9d8d9cd8d2c8f6580ff26faa5fe5ca"),
        (
            {"c": [1, True, None], "b": 1.0, "a": "é"},
            "543b2c0e09676012724bde920d5e0c07023efdd7c213d6b7b286cd976319564b",
        ),
        (
            {"x": 1e-7, "y": 1e16},
            "f73fc40200b7298d332145a1fd08b8bca67038025f54a758e412dc32241031c4",
        ),
    ],
)
async def test_arguments_and_results_have_the_hashes_of_dfah_bench(value, digest):
    tools = dfah.ToolRegistry()
    tools.register(SUITE.tools[0], lambda **_arguments: value)
    session, arguments = tools.session(), value if isinstance(value, dict) else {}

    await session.call("t", **arguments)

    assert session.calls[0].output_hash == digest
    assert session.calls[0].argument_hash == (digest if arguments else content_hash({}))


def test_suites_manifests_and_policies_have_the_hashes_of_dfah_bench():
    manifest = dfah.build_manifest(
        SUITE,
        provider="p",
        model="m",
        adapter="a",
        request_parameters={"temperature": 0},
        implementation_hash="0" * 64,
        library_version="0.1.3",
    ).model_copy(update={"git_sha": None})

    assert [
        SUITE.fixture_hash,
        SUITE.tool_schema_hash,
        manifest.hash,
        policy_hash(dfah.GatePolicy(min_dar=1)),
    ] == [
        "280f001631b22cc194037668bd4703273bf4eab9d607f456fb0e050df58162c0",
        "f399519f4fe09a6acc3243517fe7f4d71ad3bb796517f7ce238e4f30d85addd0",
        "b20438692ea75cb94c1ef4a6f101997e5910b837861d4a2321ebb8a6c8690259",
        "0213549885853dbc489d755cecaeaabfbeefa5ccf9eafc19ac77bef495d08331",
    ]


def test_the_sensitivity_functions_give_the_values_of_dfah_bench():
    interval = metrics.case_resampling_interval([0, 0.5, 1], n=100)

    assert (interval.point, interval.low, interval.high) == (0.5, 0.0, 0.8333333333333334)
    assert metrics.sign_flip_permutation([0.5, 0.25, 0], n=100).p_value == 0.504950495049505
    assert metrics.decision_concentration("aab") == pytest.approx(0.42061983571430506)


@pytest.mark.parametrize(
    "call",
    [
        lambda: metrics.case_resampling_interval([]),
        lambda: metrics.case_resampling_interval([1, float("nan")]),
        lambda: metrics.sign_flip_permutation([1], n=0),
        lambda: metrics.leave_one_case_out([1]),
        lambda: metrics.decision_concentration("abc", k_labels=2),
        lambda: metrics.subsample_replays([("aa", [[], []])], k=3),
        lambda: metrics.adversarial_fallback_bound([("aa", [[], []])], [2]),
        lambda: metrics.dar(["", " "]),
        lambda: metrics.delta_dt(["a"], [[], []]),
    ],
)
def test_a_measure_of_too_little_is_refused(call):
    with pytest.raises(ValueError):
        call()


def test_an_unobserved_path_has_no_counts():
    summary = metrics.execution_summary(dfah.Trajectory(state="unavailable"))

    assert (summary.captured_invocations, summary.all_proposals_terminal) == (None, None)


@dataclasses.dataclass
class Balance:
    amount: Decimal


class Account(pydantic.BaseModel):
    id: UUID
    balance: Balance


@pytest.mark.parametrize(
    "make",
    [
        Decimal,
        lambda n: UUID(int=n),
        lambda n: Balance(Decimal(n)),
        lambda n: Account(id=UUID(int=1), balance=Balance(Decimal(n))),
    ],
    ids=["Decimal", "UUID", "dataclass", "pydantic"],
)
def test_a_typed_tool_result_is_hashed_by_its_value(make, tmp_path):
    async def play(case, context):
        await context.tools.call("lookup", varies=case.case_id == "c0001")
        return answer(case, context)

    numbers = iter(range(1, 9))
    agent = make_agent(play, lookup=lambda varies: make(next(numbers) if varies else 0))

    same, varying = replay(agent, tmp_path, replays=2).case_reports

    assert (same.tar.strong, varying.tar.strong) == (1, 0.5)
