import gzip
import json
import stat

import pytest
import zstandard
from click.testing import CliRunner
from google.protobuf.json_format import MessageToJson

import dfah
from dfah._files import traces as trace_files
from dfah.cli import cli
from dfah_protocol.recording import recording_of
from dfah_tracing.replays import REPLAY_MARK
from dfah_tracing.runs import Unavailable
from support.processes import DATA
from support.traffic import as_json, as_protobuf, request, run_spans, runs, span, trace_id

SPANS = runs([1, 2])
LINES = [as_json(SPANS[:3]), as_json(SPANS[3:])]


def framed(*messages):
    return b"".join(len(each).to_bytes(4) + each for each in messages)


@pytest.fixture
def run_import(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(content, *flags, decisions="yes,no", env=None):
        (tmp_path / "traces").write_bytes(content)
        arguments = ["shadow", "import", "traces", "--decisions", decisions, *flags]
        return CliRunner().invoke(cli, arguments, env=env, catch_exceptions=False)

    return run


@pytest.mark.parametrize("file", ["traces.pb", "traces.jsonl"])
@pytest.mark.parametrize(
    "folder",
    [
        "pydantic_ai",
        "langgraph_openinference",
        "openai_agents_openinference",
        "openai_openllmetry_legacy",
        "openai_openllmetry_no_root",
        "openai_otel_v2",
        "strands",
    ],
)
def test_recorded_traces_give_the_runs_that_their_programs_logged(run_import, folder, file):
    def essence(run):
        calls = [(call["name"], call["arguments"]) for call in run["tool_calls"]]
        return run["trace_id"], run["input"], run["tool_names"], calls, run["decision"]

    source = DATA / f"traces/{folder}"
    expected = json.loads((source / "expected.json").read_bytes())
    done = run_import((source / file).read_bytes(), "--json", decisions="escalate,dismiss")
    if folder.endswith("no_root"):
        # Only a run's last model call holds all of it, and a run that crashed has no such call.
        expected = [run for run in expected if run["decision"]]
        assert "partial_run: " in done.stderr
    assert list(map(essence, json.loads(done.stdout))) == list(map(essence, expected))


@pytest.mark.parametrize("folder", ["pydantic_ai_no_content", "openai_otel_v2_default"])
def test_traces_without_content_give_the_reason_and_no_suite(run_import, folder, tmp_path):
    done = run_import((DATA / f"traces/{folder}/traces.pb").read_bytes())
    assert done.exit_code == 1
    assert f"no_content: {Unavailable.NO_CONTENT.remedy}" in done.stdout
    assert not (tmp_path / "shadow-suite.json").exists()


def test_the_model_calls_of_one_run_count_once_as_traffic(run_import):
    source = DATA / "traces/openai_openllmetry_no_root/traces.pb"
    run_import(source.read_bytes(), decisions="escalate,dismiss")
    cases = dfah.Suite.load("shadow-suite.json").cases
    assert [recording_of(case).weight for case in cases] == [1] * 5


FORMS = {
    "gzip": gzip.compress(as_protobuf(SPANS)),
    "requests in a row": as_protobuf(SPANS[:3]) + as_protobuf(SPANS[3:]),
    "file exporter": framed(as_protobuf(SPANS[:3]), as_protobuf(SPANS[3:])),
    "file exporter, compressed": framed(*map(zstandard.compress, LINES)),
    "gzip members": b"".join(gzip.compress(line + b"\n") for line in LINES),
    "zstd": zstandard.compress(b"\n".join(LINES)),
    "windows": b"\xef\xbb\xbf" + b"\r\n\r\n".join(LINES) + b"\r\n",
    "utf-16": b"\n".join(LINES).decode().encode("utf-16"),
    "indented": json.dumps(json.loads(as_json(SPANS)), indent=2).encode(),
    "array": b"[" + b",\n".join(LINES) + b"]",
    "base64 ids": MessageToJson(request(SPANS)).encode(),
    "twice, backwards": b"\n".join(LINES[::-1] * 2),
    "still being written": b"\n".join([*LINES, LINES[0][:99]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_have_it_gives_the_same_suite(run_import, tmp_path, form):
    run_import(as_protobuf(SPANS), "-o", "clean.json")
    assert "cases=2 skipped=0" in run_import(FORMS[form], "-o", "other.json").stdout
    assert (tmp_path / "other.json").read_bytes() == (tmp_path / "clean.json").read_bytes()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "holds no spans"),
        (b'{"resourceLogs": []}', "holds no spans"),
        (b"id,text\n1,hello\n", "give OTLP traces"),
        (as_protobuf(SPANS)[:-9], "cut short"),
        (gzip.compress(as_protobuf(SPANS))[:-9], "cut short"),
        (LINES[0] + b"\n{oops\n" + LINES[1], "line 2"),
        (gzip.compress(bytes(3 << 20)), "more than 2 MiB"),
    ],
    ids=range(7),
)
def test_a_bad_file_gets_one_line(run_import, monkeypatch, content, said):
    monkeypatch.setattr(trace_files, "MAX_FILE_BYTES", 2 << 20)
    done = run_import(content)
    assert done.exit_code == 1
    assert said in done.stderr and "traces" in done.stderr and done.stderr.count("\n") == 1


def test_traces_that_cannot_be_cases_are_counted_by_reason(run_import):
    replay = run_spans(3)
    replay[0].attributes.add(key=REPLAY_MARK).value.string_value = "run"
    others = [*runs([2], answer="It depends."), *replay, span(4, 1, "GET /", {}, parent=None)]
    others.append(span(6, 1, "MCP send", {"mcp.method.name": "initialize"}, parent=None))
    content = as_protobuf([*runs([1]), *others]) + as_protobuf(runs([5]), service="billing")
    said = run_import(content, "--service", "agent").stdout
    assert "traces=6 cases=1 skipped=5" in said
    for reason in ("no_decision", "replay", "other_service", "not_an_agent", "mcp_handshake"):
        assert f"skipped, {reason}: " in said
    # Of the six, only two are runs of this agent.
    assert recording_of(dfah.Suite.load("shadow-suite.json").cases[0]).weight == 2


@pytest.mark.parametrize("answer", ["yes", '"YES"', '{"decision": "yes", "why": "no"}'])
def test_a_typed_answer_is_a_decision(run_import, answer):
    assert (
        json.loads(run_import(as_protobuf(runs([1], answer=answer)), "--json").stdout)[0][
            "decision"
        ]
        == "YES"
    )


@pytest.mark.parametrize("name", ["suite.json", "suite.yaml"])
def test_a_suite_loads_as_it_was_written(run_import, tmp_path, name):
    odd = {"no": "no", "zip": "007", "day": "2024-01-02", "big": 1e16, "on": None, "e": "1e3"}
    text = "Żółw 🚩\n\ttwo lines \u2028\x85"
    run_import(as_protobuf(runs([1], text=text, calls=[("lookup", odd, odd)])), "-o", name)
    (case,) = dfah.Suite.load(name).cases
    (call,) = recording_of(case).calls
    assert (case.input, call.arguments, call.result) == (text, odd, odd)
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


def test_a_case_is_named_by_its_trace_and_the_key(run_import):
    def name(numbers, key):
        done = run_import(as_protobuf(runs(numbers)), "--json", env={"DFAH_SHADOW_KEY": key})
        return json.loads(done.stdout)[0]["case_id"]

    assert name([1], "first key") == name([1, 2], "first key") != name([1], "other key")
    assert trace_id(1).hex()[:8] not in name([1], "first key")


def test_the_hook_sees_through_json_and_a_failure_drops_the_trace(run_import, tmp_path):
    (tmp_path / "import_hooks.py").write_text(
        "def clean(text):\n"
        "    assert 'poison' not in text, text\n"
        "    return text.replace('Żółw', '\"X\"').replace('4111111111111111', '[card]')\n",
        encoding="utf-8",
    )
    calls = [("lookup", {"name": "Żółw", "card": 4111111111111111}, {"Żółw": "sk-" + "a" * 20})]
    content = as_protobuf(
        [*runs([1], text="Is Żółw listed?", calls=calls), *runs([2], text="poison")]
    )
    done = run_import(content, "--redact", "import_hooks:clean", "--json")
    (run,) = json.loads(done.stdout)
    assert run["input"] == 'Is "X" listed?'
    assert run["tool_calls"][0]["arguments"] == {"name": '"X"', "card": "[card]"}
    assert run["tool_calls"][0]["result"] == {'"X"': "[REDACTED_SECRET]"}
    assert "redaction_failed: " in done.stderr and "poison" not in done.stderr
