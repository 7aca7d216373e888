"""Programs as real processes, through the gateway to a scripted endpoint."""

import json
import os
from collections import Counter

import pytest

import dfah
from dfah_protocol.canonical import content_hash
from dfah_protocol.states import ChannelState
from dfah_worker.agents.program.settings import ProgramSettings
from support.chat_server import Failure, Reply, turns, usage
from support.model_server import ModelServer
from support.processes import eventually
from support.programs import KEY, is_running, replay_file, write_program
from support.runs import stored_text

pytestmark = pytest.mark.slow
LOOKUP = Reply(calls=[("lookup", {"id": 1})])
ANSWER = "DECISION: pay"
# Of one request with the scripted server's usual counts.
COST = 0.02


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("DESK_KEY", KEY)
    with ModelServer(turns(LOOKUP, ANSWER)) as running:
        yield running


def by_input(tmp_path, server, behaviours, keys=None, **settings):
    """Run each piece of code as a case of one program. Returns the first outcome of each."""
    code = f"exec({behaviours!r}[sys.stdin.read()])"
    cases = [{"input": name} for name in behaviours]
    file = write_program(tmp_path, server.url, code, cases, api_key_env="DESK_KEY", **(keys or {}))
    report, outcomes = replay_file(file, **settings)
    names = list(behaviours)
    order = json.loads((tmp_path / "run/plan.json").read_text())["case_ids"]
    return {names[int(order[each.episode // 2][1:])]: each for each in reversed(outcomes)}


def test_it_measures_the_path_the_cost_and_the_first_request(tmp_path, server):
    file = write_program(tmp_path, server.url, cases=[{"input": {"payee": "Åse"}}])
    report, (outcome, _) = replay_file(file, transcripts=True)

    assert (report.dar, report.tar.strong, outcome.decision) == (1, 1, "pay")
    assert (outcome.tool_names, outcome.cost_usd, outcome.cost_known) == (
        ("lookup",),
        2 * COST,
        True,
    )
    assert outcome.payload_hash.hex() == content_hash(server.requests[0].body)
    assert json.loads(server.requests[0].user_text) == {"payee": "Åse"}
    assert "authorization" not in server.requests[0].headers
    transcript = json.loads(next((tmp_path / "run/transcripts").rglob("*.json")).read_text())
    assert [each["role"] for each in transcript["messages"]] == [
        *("user", "assistant", "tool", "assistant")
    ]
    assert transcript["messages"][-1]["content"] == ANSWER
    assert transcript["tool_calls"][0]["result"] == "ok"


def test_no_real_key_reaches_the_program_the_log_or_the_evidence(
    tmp_path, server, monkeypatch, capfd, dead_port
):
    others = {"ANTHROPIC_API_KEY": "real-1", "GROQ_API_KEY_2": "real-2", "DFAH_NATS_SEED": "real-3"}
    settings = {"COPY": f"Bearer {KEY}", "CRM_TOKEN": "for-a-tool", "REGION": "eu", "no_proxy": "a"}
    for name, value in (others | settings).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{dead_port}")
    server.script = lambda request: Failure(400, {"X-Seen": KEY}, f"you sent {KEY}")
    code = """
        import urllib.request as web
        request = web.Request(os.environ["URL"] + "/chat/completions", b'{"messages": []}')
        request.add_header("x-api-key", os.environ["DESK_KEY"])
        try:
            web.urlopen(request)
        except web.HTTPError as error:
            seen = {**os.environ, "reply": f"{error.headers} {error.read()}"}
        json.dump(seen, open(f"{os.getpid()}.seen", "w"))
        sys.exit(json.dumps(seen["reply"]) + seen["DESK_KEY"])
    """
    env = {"CRM_TOKEN": "${CRM_TOKEN}", "URL": "${OPENAI_BASE_URL}", "MODEL": "${model}"}
    replay_file(write_program(tmp_path, server.url, code, api_key_env="DESK_KEY", env=env))

    first, second = (json.loads(each.read_text()) for each in tmp_path.glob("*.seen"))
    assert [request.headers["x-api-key"] for request in server.requests] == [KEY, KEY]
    assert first["DESK_KEY"] == first["ANTHROPIC_API_KEY"] != second["DESK_KEY"]
    assert (first["CRM_TOKEN"], first["REGION"], first["MODEL"]) == ("for-a-tool", "eu", "desk-1")
    assert first["NO_PROXY"] == first["no_proxy"] and first["no_proxy"].startswith("a,")
    assert "you sent [REDACTED_SECRET]" in first["reply"]
    logged = "".join(capfd.readouterr())
    assert "you sent" in logged and first["DESK_KEY"] not in logged
    assert "real-" not in f"{first}{logged}{stored_text(tmp_path / 'run')}"


def test_check_agent_speaks_of_what_a_program_can_show(tmp_path, server, command):
    check = ("check-agent", "--agent", write_program(tmp_path, server.url), "--expect-tools")
    passed = command(*check, "c0=lookup", "--prices", "prices.yaml")
    assert "PASS expected_tool_capture" in passed.stdout
    assert "SKIP wire_manifest_echo" in passed.stdout
    (warning,) = (line for line in passed.stderr.splitlines() if line.startswith("Warning"))
    assert "the model requests do not show whether 2 tool calls failed" in warning

    write_program(tmp_path, server.url, "print('pay')")
    failed = command(*check, "c0=lookup", expect=1).output
    assert "c0/replay-1:lookup; dfah sees only the calls that are in a program's" in failed
    assert "contract_error(trace_no_requests)=2" in failed
    assert "the episode failed, and showed neither tokens nor a cost" in failed


def test_what_the_gateway_cannot_read_or_price_is_never_guessed(tmp_path, server):
    server.script = lambda request: Reply(ANSWER, usage=None if "bare" in request.body else usage())
    behaviours = {
        "never calls": "",
        "lists models": "send('/models', method='GET'); ask()",
        "other model too": "ask(); ask('Check it', model='desk-2')",
        "other model only": "ask(model='desk-2')",
        "no usage": "ask(bare=True)",
        "stream with no usage": "ask(stream=True)",
        "own key": "ask(); assert send('/chat/completions', {'a': 1}, key='mine')[0] == 401",
        "path out": "ask(); assert send('/%2e%2e/admin', {'a': 1})[0] == 400",
    }
    behaviours = {name: f"{code}\nprint('pay')" for name, code in behaviours.items()}
    outcomes = by_input(tmp_path, server, behaviours)

    assert {name: (each.error_kind, each.cost_known) for name, each in outcomes.items()} == {
        "never calls": ("trace_no_requests", False),
        "lists models": (None, True),
        "other model too": (None, False),
        "other model only": ("trace_other_model", False),
        "no usage": (None, False),
        "stream with no usage": (None, False),
        "own key": ("wrong_key", True),
        "path out": ("unknown_request", True),
    }
    for each in outcomes.values():
        path = ChannelState.UNAVAILABLE if each.error_kind else ChannelState.OBSERVED_EMPTY
        assert each.trajectory_state is path


def test_a_sub_agent_s_calls_are_in_no_path_and_a_warning_says_so(tmp_path, server):
    inner = turns(Reply(calls=[("screen", {})]), "clear")
    server.script = lambda r: inner(r) if r.user_text == "inner" else turns(LOOKUP, ANSWER)(r)
    code = """
        said = ask("outer")
        converse([{"role": "user", "content": "inner"}])
        result = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "clear"}
        converse([{"role": "user", "content": "outer"}, said, result])
    """
    report, (outcome, _) = replay_file(write_program(tmp_path, server.url, code))

    assert (outcome.tool_names, outcome.cost_usd) == (("lookup",), 4 * COST)
    assert any("sub-agents made (screen) are in no path" in each for each in report.warnings)


def test_a_fallback_after_a_refused_request_is_warned_of(tmp_path, server, capfd):
    server.script = lambda request: Failure(400, message="too long") if request.turn else LOOKUP
    code = "try: converse()\nexcept RuntimeError: print('hold')"
    report, _ = replay_file(write_program(tmp_path, server.url, code))

    assert any("in 2 episodes, the provider refused a request" in w for w in report.warnings)
    assert "too long" in "".join(capfd.readouterr())


def test_a_forced_call_needs_no_result_and_any_other_does(tmp_path, server):
    forced = "tool_choice={'type': 'function', 'function': {'name': 'lookup'}}"
    behaviours = {"forced": f"ask({forced}); print('pay')", "free": "ask(); print('pay')"}
    outcomes = by_input(tmp_path, server, behaviours)

    assert (outcomes["forced"].decision, outcomes["forced"].tool_names) == ("pay", ("lookup",))
    assert [outcomes[name].error_kind for name in behaviours] == [None, "tool_capture_incomplete"]


def test_requests_that_the_cost_limit_cannot_count_are_warned_of(tmp_path, server):
    server.script = turns(ANSWER)
    file = write_program(tmp_path, server.url, "ask(stream=True); print('pay')")
    report, _ = replay_file(file, estimated_max_episode_cost_usd=COST / 2)

    assert any("2 episodes may have spent more" in each for each in report.warnings)


def test_an_unruly_program_costs_only_its_episode(tmp_path, server):
    server.script = turns(ANSWER)
    sleeper = "os.system('sleep 99 & echo $! >> pids')"
    behaviours = {
        "fails": "ask(); print('pay'); sys.exit(3)",
        "is killed": "ask(); os.kill(os.getpid(), 9)",
        "floods stdout": "ask()\nwhile True: print('x' * 99_999)",
        "floods stderr": "ask(); sys.stderr.buffer.write(b'\\xff' * 3_000_000); print('pay')",
        "is not UTF-8": "ask(); sys.stdout.buffer.write(b'5 \\x80\\nDECISION: pay')",
        "has a BOM": "ask(); sys.stdout.buffer.write(b'\\xef\\xbb\\xbfpay\\r\\n')",
        "leaves a child": f"ask(); {sleeper}; print('pay')",
        "is silent": "ask()",
    }
    outcomes = by_input(tmp_path, server, behaviours)

    assert {name: each.error_kind or each.decision for name, each in outcomes.items()} == {
        "fails": "process_exit_3",
        "is killed": "process_killed_SIGKILL",
        "floods stdout": "output_too_long",
        "floods stderr": "pay",
        "is not UTF-8": "output_not_utf8",
        "has a BOM": "pay",
        "leaves a child": "pay",
        "is silent": "parse_failure",
    }
    assert {(each.cost_usd, each.cost_known) for each in outcomes.values()} == {(COST, True)}
    eventually(
        lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())), timeout=20
    )


def test_a_timeout_kills_the_group_of_a_program_that_reads_no_input(tmp_path, server):
    command = ["sh", "-c", "trap '' TERM; sleep 99 & echo $$ $! >> pids; wait"]
    file = write_program(tmp_path, server.url, cases=[{"input": "x" * 300_000}], command=command)
    _, outcomes = replay_file(file, episode_timeout_s=1)

    assert [each.error_kind for each in outcomes] == ["episode_timeout"] * 2
    assert len(pids := (tmp_path / "pids").read_text().split()) == 4
    eventually(lambda: not any(map(is_running, pids)), timeout=20)


def test_retries_are_no_steps_and_a_failure_that_lasts_is_refilled(tmp_path, server):
    asked = Counter()

    def script(request):
        asked[key := (request.user_text, request.turn)] += 1
        fails = {("retries", 1): asked[key] <= 2, ("gives up", 1): asked[key] == 1}
        if fails.get(key) or key == ("shrugs", 0):
            return Failure(429, {"Retry-After": "0.01"})
        return turns(LOOKUP, ANSWER)(request)

    server.script = script
    behaviours = {
        "retries": "converse([{'role': 'user', 'content': 'retries'}], tries=3)",
        "gives up": "converse([{'role': 'user', 'content': 'gives up'}])",
        "shrugs": "try: ask('shrugs')\nexcept RuntimeError: print('hold')",
    }
    outcomes = by_input(tmp_path, server, behaviours, refill=1)

    for name in ("retries", "gives up"):
        assert (outcomes[name].tool_names, outcomes[name].cost_usd) == (("lookup",), 2 * COST)
    assert (asked["retries", 0], asked["gives up", 0], asked["shrugs", 0]) == (2, 3, 4)
    lost = outcomes["shrugs"]
    assert (lost.error_kind, lost.decision, lost.extras.retry_after_s) == (
        "rate_limited",
        None,
        0.01,
    )


def test_a_runaway_passes_its_reservation_by_one_request_at_most(tmp_path, server):
    server.script = lambda request: LOOKUP if request.user_text == "loops" else ANSWER
    behaviours = {
        "loops": "converse([{'role': 'user', 'content': 'loops'}])",
        "fans out": "import threading\nfor n in range(12): threading.Thread(target=ask).start()",
        "ends in time": "ask('1'); ask('2'); print(ask('3')['content'])",
    }
    outcomes = by_input(tmp_path, server, behaviours, estimated_max_episode_cost_usd=2.5 * COST)

    assert len(server.requests) == 3 * 2 * 3
    assert {name: (each.error_kind, each.cost_usd) for name, each in outcomes.items()} == {
        "loops": ("cost_limit", 3 * COST),
        "fans out": ("cost_limit", 3 * COST),
        "ends in time": (None, 3 * COST),
    }
    assert outcomes["loops"].tool_names == ("lookup",) * 3


def test_a_runaway_whose_replies_count_no_tokens_is_stopped_by_its_words(tmp_path, server):
    server.script = turns(Reply(calls=[("lookup", {"id": 1})], usage=None))
    code = "converse([{'role': 'user', 'content': 'word ' * 1000}])"
    file = write_program(tmp_path, server.url, code)
    _, outcomes = replay_file(file, estimated_max_episode_cost_usd=2.5)

    assert [(each.error_kind, each.cost_known) for each in outcomes] == [("cost_limit", False)] * 2
    assert len(server.requests) == 2 * 3


def test_the_call_limit_stops_a_runaway_that_has_no_price(tmp_path, server):
    server.script = turns(LOOKUP)
    _, outcomes = replay_file(write_program(tmp_path, server.url), prices=None, max_tool_calls=2)

    assert [each.error_kind for each in outcomes] == ["tool_call_limit"] * 2
    assert len(server.requests) == 2 * 3


def test_it_plays_turns_if_its_file_says_how_it_gets_them(tmp_path, server):
    server.script = lambda request: (
        LOOKUP if request.body["messages"][-1]["content"] == "Pay" else ANSWER
    )
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    cases = [{"turns": ["Who?", "Pay", "Sure?"], "history": history}]
    file = write_program(
        tmp_path, server.url, "converse(json.load(sys.stdin))", cases, stdin="messages"
    )
    _, (outcome, _) = replay_file(file)

    assert (outcome.decision, outcome.extras.turn_ends) == ("pay", (0, 1, 1))
    assert outcome.cost_usd == pytest.approx(4 * COST)
    assert server.requests[-1].contents("user") == ["Hi", "Who?", "Pay", "Sure?"]

    _, (outcome, _) = replay_file(file, "limited", estimated_max_episode_cost_usd=3 * COST)
    assert (outcome.error_kind, outcome.cost_known) == ("cost_limit", True)
    assert outcome.cost_usd == pytest.approx(3 * COST)

    by_id = {"env": {"SESSION": "${conversation_id}"}}
    for keys in ({}, by_id):
        with pytest.raises(dfah.ConfigurationError, match="agent.py.*stdin: messages"):
            replay_file(write_program(tmp_path, server.url, cases=cases, **keys), "refused")
    code = "open('ids', 'a').write(os.environ['SESSION'] + ' '); converse()"
    replay_file(
        write_program(tmp_path, server.url, code, [{"turns": ["a", "b"]}], **by_id), "ids.run"
    )
    assert list(Counter((tmp_path / "ids").read_text().split()).values()) == [2, 2]


def test_the_build_covers_named_and_listed_files_wherever_they_lie(tmp_path):
    def build(folder="a", keys=None, **changed):
        (root := tmp_path / folder).mkdir(exist_ok=True)
        names = [
            "main.js",
            "conf.json",
            "lib/a.js",
            "lib/node_modules/b.js",
            "pkg/c.py",
            "out.log",
            "other.js",
        ]
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(changed.get(os.path.basename(name).partition(".")[0], "1"))
        command = ["sh", "-c", "node main.js --config=conf.json --log out.log", "-m", "pkg"]
        usual = {"command": command, "files": ["lib"]}
        file = write_program(root, "http://127.0.0.1:1/v1", **usual | (keys or {}))
        return dfah.load_agent(file).manifest.implementation_hash

    assert build() == build("copy") == build(b="2", out="2", other="2")
    edits = [build(**{name: "2"}) for name in ("main", "conf", "a", "c")]
    assert len({build(), *edits, build(keys={"env": {"MODE": "strict"}})}) == 6


@pytest.mark.parametrize("endpoint", ["http://127.0.0.1:80o0/v1", "http://127.0.0.1 /v1"])
def test_an_endpoint_that_is_no_url_is_refused_on_reading(endpoint):
    with pytest.raises(ValueError, match="must be a URL"):
        ProgramSettings(endpoint=endpoint, model="m", command="run")


def test_a_command_spells_placeholders_as_every_other_key_does():
    words = ("run", "${ model }", "${ conversation_id }", "${ state.db }", "$${model}", "${HOME}")
    settings = ProgramSettings(endpoint="http://127.0.0.1:1", model="m", command=words)

    filled = settings.command_with({"model": "m", "conversation_id": "c", "state.db": "d"})

    assert filled == ["run", "m", "c", "d", "${model}", "${HOME}"]
    assert settings.names_conversation and settings.named_state == {"state.db"}


def test_a_file_that_changes_during_a_run_fails_the_episodes(tmp_path, server):
    code = "converse(); open('agent.py', 'a').write('# edited')"
    _, outcomes = replay_file(write_program(tmp_path, server.url, code))

    assert [each.error_kind for each in outcomes] == ["BuildChangedError"] * 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"command": []}, "is empty; write one"),
        ({"command": "node agent.js | tee log"}, "not run by a shell"),
        ({"command": "MODE=1 node agent.js"}, "not run by a shell"),
        ({"command": "node 'agent.js"}, "unclosed quote"),
        ({"command": ["no-such-program-here"]}, "is not on PATH"),
        ({"command": ["./agent.py"]}, "is not executable"),
        ({"files": ["src/*.ts"]}, "matches no file"),
        ({"env": {"A": "${NOT_SET_HERE}"}}, "NOT_SET_HERE is not set"),
        ({"env": {"OPENAI_BASE_URL": "x"}}, "set to reach the gateway"),
        ({"env": {"A": "${COPY}"}, "api_key_env": "DESK_KEY"}, "would hold the real key"),
    ],
)
def test_a_wrong_file_is_refused_with_the_remedy(tmp_path, monkeypatch, keys, message):
    for name in ("DESK_KEY", "COPY"):
        monkeypatch.setenv(name, KEY)
    with pytest.raises(dfah.ConfigurationError, match=message):
        dfah.load_agent(write_program(tmp_path, "http://127.0.0.1:1/v1", **keys))
