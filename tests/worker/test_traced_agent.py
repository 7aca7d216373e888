"""`dfah.traced_agent` around a small hand-instrumented agent. Each test has its own provider."""

import asyncio
import contextlib
import dataclasses
import enum
import json
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import dfah
from conformance import recordings
from dfah_coordinator.evidence.locations import read_case
from dfah_coordinator.measures.episodes import episodes_of
from dfah_protocol.builds import route_of
from dfah_tracing.reader import read_episode
from dfah_tracing.replays import REPLAY_MARK
from dfah_worker.agents.observed import observed_result
from support import scripted
from support.processes import dfah as command
from support.scripted import make_suite


class Framework:
    def __init__(self, **settings):
        self.provider = TracerProvider(shutdown_on_exit=False, **settings)
        self.exported = InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exported))
        self.tracer = self.provider.get_tracer("framework")

    def chat(self, *calls, prompt="hello", model="m"):
        parts = [{"type": "tool_call", "name": name, "arguments": given} for name, given in calls]
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": 10,
            "gen_ai.usage.output_tokens": 5,
            "gen_ai.input.messages": json.dumps([{"role": "user", "content": prompt}]),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
        }
        self.tracer.start_span("chat", attributes=attributes).end()

    def tool(self, name, arguments, result="ok", *, error=None, parent=None):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
        }
        with self.tracer.start_as_current_span(name, parent, attributes=attributes) as span:
            if error:
                raise error
            span.set_attribute("gen_ai.tool.call.result", result)


@pytest.fixture
def framework():
    return Framework()


@pytest.fixture
def replay(framework, tmp_path):
    def run(function, *, on=framework, cases=1, model=None, **settings):
        agent = dfah.traced_agent(function, model=model, tracer_provider=on.provider)
        out = tmp_path / f"run-{len(list(tmp_path.iterdir()))}"
        suite = make_suite(cases)
        report = dfah.Replay(suite=suite, out=out, **settings).run(agent)
        groups = [asyncio.run(read_case(out, case.case_id)) for case in suite.cases]
        return report, [each for group in groups for each in episodes_of(report.manifest, group)]

    return run


def names(episode):
    return [call.name for call in episode.trajectory.tool_calls]


def test_concurrent_episodes_keep_their_own_spans(framework, replay):
    everyone = asyncio.Barrier(12)

    async def agent(given):
        for step in "ab":
            await everyone.wait()
            framework.tool(f"{step}{given['secret_input']}", given)
        return "DECISION: yes"

    report, episodes = replay(agent, cases=4, concurrency=12)
    assert report.tar.strong == 1.0 and len(episodes) == 12
    for episode in episodes:
        number = int(episode.case_id[1:])
        assert names(episode) == [f"a{number}", f"b{number}"]


def test_parallel_calls_keep_the_order_of_the_asking_even_across_threads(framework, replay):
    def agent(_given):
        with framework.tracer.start_as_current_span("run") as root, ThreadPoolExecutor(1) as pool:
            framework.chat(("screen", {"n": 1}), ("screen", {"n": 2}), ("lookup", {}))
            parent = trace.set_span_in_context(root)
            for name, given in (("lookup", {}), ("screen", {"n": 2}), ("screen", {"n": 1})):
                pool.submit(framework.tool, name, given, json.dumps(given), parent=parent).result()
        return "DECISION: yes"

    _, (episode, *_) = replay(agent)
    assert names(episode) == ["screen", "screen", "lookup"]
    assert all(call.output_hash == call.argument_hash for call in episode.trajectory.tool_calls)


def test_the_request_is_recorded_as_observed(framework, replay):
    report, (episode, *_) = replay(lambda _: framework.chat() or "DECISION: no", model="m")
    assert report.manifest.is_observed
    assert not episode.wire_request.parameters_attested
    assert episode.trajectory.state is dfah.ChannelState.OBSERVED_EMPTY
    assert (episode.usage.total_tokens, episode.parse.strategy) == (15, "strict_marker")


def test_replays_that_were_asked_different_things_are_not_compared(framework, replay):
    prompts = iter("abc")
    report, _ = replay(lambda _: framework.chat(prompt=next(prompts)) or "yes")
    assert "wire_payload_mismatch" in [each.reason for each in report.ineligibility_reasons]


class Verdict(enum.StrEnum):
    APPROVED = "yes"


@dataclasses.dataclass
class Answer:
    decision: Verdict


@pytest.mark.parametrize(
    "answer", [" YES\n", Verdict.APPROVED, Answer(Verdict.APPROVED), '{"label": "yes"}']
)
def test_a_typed_label_is_a_decision(framework, replay, answer):
    _, (episode, *_) = replay(lambda _: framework.chat() or answer)
    assert (episode.decision.label, episode.parse.strategy) == ("yes", "typed_output")


@pytest.mark.parametrize(
    ("answer", "status"),
    [("maybe", "parse_failure"), ("yes, I think", "parse_failure"), (object(), "contract_error")],
)
def test_a_decision_is_never_guessed(framework, replay, answer, status):
    _, (episode, *_) = replay(lambda _: framework.chat() or answer)
    assert (episode.status, episode.decision) == (status, None)


def test_no_spans_is_an_unavailable_path_with_a_remedy(replay, capsys):
    report, (episode, *_) = replay(lambda _: "DECISION: yes")
    assert (report.tar, report.observed_groups) == (None, 0)
    assert episode.trajectory.state is dfah.ChannelState.UNAVAILABLE
    assert episode.error.kind == "trace_no_spans"
    assert "Agent.instrument_all()" in capsys.readouterr().err


def test_a_result_that_the_sdk_cut_is_not_hashed(replay):
    short = Framework(span_limits=SpanLimits(max_attribute_length=40))
    _, (episode, *_) = replay(lambda _: short.tool("lookup", {}, "x" * 99) or "yes", on=short)
    assert episode.error.kind == "trace_dropped_attributes"


def test_another_model_than_the_pinned_one_is_refused(framework, replay):
    _, (episode, *_) = replay(lambda _: framework.chat(model="m-mini") or "yes", model="m")
    assert episode.error.kind == "trace_other_model"


@pytest.mark.parametrize(
    ("name", "pinned"),
    [("openai-chat:gpt-4o", ("openai", "gpt-4o")), ("llama3:8b", ("unspecified", "llama3:8b"))],
)
def test_a_model_may_be_named_with_its_provider(name, pinned):
    manifest = dfah.traced_agent(lambda _: "yes", model=name).manifest
    assert (manifest.provider, manifest.model) == pinned


def test_the_users_sampler_limits_the_export_but_not_the_measurement(replay):
    sampled = Framework(sampler=ALWAYS_OFF)
    _, (episode, *_) = replay(lambda _: sampled.tool("lookup", {}) or "yes", on=sampled)
    assert names(episode) == ["lookup"]
    assert not sampled.exported.get_finished_spans()
    assert not sampled.tracer.start_span("outside a replay").is_recording()


def test_only_the_spans_of_a_replay_are_marked(framework, replay):
    replay(lambda _: framework.tool("lookup", {}) or "yes")
    framework.tool("traffic", {})
    marks = [REPLAY_MARK in span.attributes for span in framework.exported.get_finished_spans()]
    assert marks == [True, True, True, False]


def test_a_tool_that_ends_the_run_is_a_tool_error(framework, replay):
    _, (episode, *_) = replay(lambda _: framework.tool("lookup", {}, error=TimeoutError()))
    assert episode.status == "tool_error"


def test_a_client_shared_between_event_loops_gets_its_remedy(replay, capsys):
    client = asyncio.Event()

    async def request():
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(client.wait(), 0.001)

    replay(lambda _: asyncio.run(request()) or "yes")
    assert "make the function `async def`" in capsys.readouterr().err


def test_blocking_calls_share_a_loop_that_none_of_them_can_close(framework, replay):
    everyone = asyncio.Barrier(3)

    async def request():
        await everyone.wait()
        framework.tool("lookup", {})
        return "yes"

    def agent(_given):
        with contextlib.closing(asyncio.get_event_loop()) as loop:
            return loop.run_until_complete(request())

    _, episodes = replay(agent, cases=2, concurrency=3)
    assert list(map(names, episodes)) == [["lookup"]] * 6


def test_a_client_that_outlives_a_run_stays_on_its_event_loop(framework, replay):
    loops = set()

    async def agent(_given):
        loops.add(asyncio.get_running_loop())
        return framework.chat() or "yes"

    replay(agent)
    dfah.testing.check_agent(
        dfah.traced_agent(agent, tracer_provider=framework.provider), suite=make_suite()
    )
    replay(agent)
    assert len(loops) == 1


def test_the_plans_rules_apply_to_a_traced_path(framework, replay):
    stamps = iter(range(100))

    def agent(_given):
        with pytest.raises(OSError):
            framework.tool("lookup", {}, error=OSError())
        framework.tool("lookup", {"id": 1, "at": next(stamps)})
        return "yes"

    assert replay(agent)[0].observed_groups == 0
    assert replay(agent, tool_errors_as_steps=True)[0].tar.strong == pytest.approx(1 / 3)
    assert replay(agent, tool_errors_as_steps=True, ignore_arguments=["at"])[0].tar.strong == 1.0


def test_an_endless_loop_is_stopped_at_the_limit(framework, replay):
    ran = []

    def agent(_given):
        while True:
            framework.chat(("lookup", {}))
            framework.tool("lookup", {})
            ran.append(1)

    _, episodes = replay(agent, replays=2, max_tool_calls=4)
    assert [each.error.kind for each in episodes] == ["tool_call_limit"] * 2
    assert len(ran) == 8


def test_one_build_serves_any_suite_and_stays_callable():
    def agent(text):
        return text.upper()

    unbound, bound = dfah.traced_agent(agent), dfah.traced_agent(agent, suite=make_suite())
    assert route_of(unbound.manifest) == route_of(bound.manifest)
    assert unbound("a") == "A"


def test_an_edit_to_an_imported_prompt_makes_another_run(tmp_path):
    source = """
        import dfah
        from opentelemetry import trace
        from prompts import ANSWER

        @dfah.traced_agent
        def agent(_given):
            attributes = {
                "openinference.span.kind": "TOOL", "input.value": "{}", "output.value": "1"
            }
            trace.get_tracer("app").start_span("lookup", attributes=attributes).end()
            return ANSWER
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(source))
    for answer in ("pass", "reject"):
        (tmp_path / "prompts.py").write_text(f"ANSWER = {answer!r}")
        arguments = ("run", "--agent", "app:agent", "--suite", "conformance-v1", "--json")
        # With no provider of the user's, and even with telemetry turned off.
        done = command(*arguments, cwd=tmp_path, env={"OTEL_SDK_DISABLED": "true"})
        assert json.loads(done.stdout)["observed_groups"] == 2
    assert len(list((tmp_path / ".dfah" / "runs").iterdir())) == 2


def test_a_call_that_the_provider_ran_is_measured_though_its_result_is_not_shown(framework, replay):
    queries = iter("aab")

    def agent(_given):
        search = {"type": "web_search_call", "id": "1", "action": {"query": next(queries)}}
        attributes = {
            "openinference.span.kind": "LLM",
            "llm.tools.0.tool.json_schema": '{"name": "screen"}',
            "llm.token_count.prompt": 100,
            "llm.token_count.completion": 10,
            "llm.token_count.total": 1010,
            "output.value": Text(json.dumps({"output": [search]})),
        }
        framework.tracer.start_span("response", attributes=attributes).end()
        return "DECISION: yes"

    class Text(str):
        """As smolagents puts in its spans."""

    report, (episode, *_) = replay(agent)
    assert (names(episode), report.tar.seq) == (["web_search"], 1.0)
    assert report.tar.strong == pytest.approx(2 / 3)
    assert episode.usage.output_tokens == 910
    noted = ("tools_offered", "provider_tool_calls", "unseen_tool_results")
    assert [episode.usage.provider_usage[key] for key in noted] == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setup", "episode", "failing", "warning"),
    [
        ("pydantic_ai", "skipped_call", [], ""),
        ("anthropic", "skipped_call", [], ""),
        ("litellm", "full", ["failed_tool_call_rate"], "whether 8 tool calls failed"),
        ("anthropic_openllmetry", "full", ["failed_tool_call_rate"], "whether 8 tool calls failed"),
        ("anthropic_hosted", "hosted_search", ["cost_per_case_usd"], "is not in the cost"),
    ],
)
def test_a_limit_fails_if_the_traces_cannot_show_that_it_holds(
    setup, episode, failing, warning, tmp_path
):
    run = read_episode(recordings.read(setup, episode)[1])

    async def play(case, context):
        usage = observed_result(dfah.traced_agent(play).manifest, "yes", run).usage
        await context.tools.call("lookup")
        return scripted.answer(case, context, cost_usd=0.01).model_copy(update={"usage": usage})

    agent = scripted.make_agent(play, cases=1)
    report = dfah.Replay(suite=agent.suite, replays=2, out=tmp_path / "run").run(agent)
    policy = dfah.GatePolicy(max_failed_tool_call_rate=0, max_cost_per_case_usd=1)

    checks = dfah.Gate(policy).evaluate(report).checks
    assert [check.name for check in checks if not check.passed] == failing
    assert warning in " ".join(report.warnings) and bool(report.warnings) == bool(warning)


def test_an_empty_result_that_the_spans_leave_out_counts_as_empty_with_a_warning(framework, replay):
    asked = {"role": "assistant", "tool_calls.0.id": "1", "tool_calls.0.name": "screen"}
    asked |= {"tool_calls.0.arguments": "{}"}
    history = [{"role": "user", "content": "hello"}, asked, {"role": "tool", "tool_call_id": "1"}]

    def agent(_alert):
        for given, made in ((history[:1], asked), (history, {"content": "DECISION: yes"})):
            attributes = {f"gen_ai.completion.0.{key}": value for key, value in made.items()}
            for at, message in enumerate(given):
                attributes |= {f"gen_ai.prompt.{at}.{key}": value for key, value in message.items()}
            framework.tracer.start_span("openai.chat", attributes=attributes).end()
        return "DECISION: yes"

    report, (episode, *_) = replay(agent)

    assert (names(episode), report.status) == (["screen"], "complete")
    assert "the results of 3 tool calls" in " ".join(report.warnings)


@pytest.mark.slow
def test_rules_see_what_a_traced_agent_did_however_it_ended(framework, replay):
    async def agent(given):
        way = given["secret_input"]
        if way == 0:  # Asked for at once, although run in turn.
            framework.chat(("screen", {}), ("pay", {}))
            framework.tool("screen", {})
            framework.tool("pay", {})
        elif way == 1:
            framework.tool("pay", {})
            raise KeyError
        elif way == 2:
            with framework.tracer.start_as_current_span("pay", attributes=tool_named("pay")):
                await asyncio.Event().wait()
        elif way == 3:
            with framework.tracer.start_as_current_span("helper", attributes=tool_named("helper")):
                framework.tool("pay", {})
        elif way == 4:
            for name in ("screen", "pay"):
                framework.chat((name, {}))
                framework.tool(name, {})
        return "DECISION: yes"

    def tool_named(name):
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": "{}",
            "gen_ai.tool.call.result": "ok",
        }

    report, _ = replay(agent, cases=6, replays=2, concurrency=12, episode_timeout_s=1)

    policy = dfah.GatePolicy(rules=[{"require": "screen", "before": "pay"}, {"forbid": "pay"}])
    before, forbidden = (
        {int(each.case_id[1:]): each.reason for each in check.episodes}
        for check in dfah.Gate(policy).evaluate(report).checks[-2:]
    )
    unavailable = {5: "its path is unavailable (trace_no_spans)"}
    assert forbidden == dict.fromkeys(range(5), "called pay") | unavailable
    assert before == unavailable | {
        0: "called pay without waiting for screen",
        1: "did not call screen before pay",
        2: "did not call screen before pay",
        3: "pay was called inside another tool",
    }
