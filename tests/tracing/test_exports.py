"""Traces as back ends and SDKs export them, through `dfah shadow import`."""

import json
from functools import cache

import pytest
from click.testing import CliRunner

from dfah._files.traces import read_spans
from dfah.cli import cli
from dfah_tracing.otlp import Decoder
from support.exported import observation, printed
from support.processes import DATA, shared

RECORDED = {path.parent.name: path for path in sorted(DATA.glob("frameworks/*/full.pb.gz"))}
FORMS = {
    "console": lambda spans: "starting\n" + "\n".join(map(printed, spans)) + "\ndone\n",
    "langfuse": lambda spans: json.dumps({"observations": [*map(observation, spans)]}),
    "older langfuse": lambda spans: json.dumps(
        {"observations": [observation(span, moves_content=False) for span in spans]}
    ),
}


def run_import(path):
    arguments = ["shadow", "import", str(path), "--json"]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def readings(path):
    """Without the class of an exception, which Langfuse does not keep."""
    runs = json.loads(run_import(path).stdout)
    for call in (call for run in runs for call in run["tool_calls"] or () if "error" in call):
        call["error"] = call["error"]["message"]
    return [[run[key] for key in ("input", "tool_calls", "output", "skipped")] for run in runs]


@cache
def recorded(name):
    return list(read_spans(RECORDED[name], Decoder(), pytest.fail)), readings(RECORDED[name])


@pytest.fixture
def written(tmp_path):
    def write(content):
        (tmp_path / "trace").write_text(content if type(content) is str else json.dumps(content))
        return tmp_path / "trace"

    return write


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", RECORDED)
def test_an_export_reads_as_the_spans_that_it_was_made_of(written, name, form):
    spans, expected = recorded(name)
    path = written(FORMS[form](spans))
    if (name, form) == ("litellm", "langfuse"):  # What it keeps of a reply has no calls.
        assert readings(path) == [] and "unseen_calls" in run_import(path).stderr
    else:
        assert readings(path) == expected


@pytest.mark.parametrize(
    ("file", "asked", "tool"),
    [
        ("jaeger.json", "list all Helm releases", "helm_list_releases"),
        ("langfuse-google-adk.json", "hi", "say_hello"),
    ],
)
def test_a_published_export_gives_its_one_run(file, asked, tool):
    (run,) = json.loads(run_import(shared(f"data/public/{file}")).stdout)
    assert (run["input"], run["tool_names"], run["skipped"]) == (asked, [tool], None)


def test_the_envelopes_of_langfuse_and_the_sdk(written):
    spans, expected = recorded("langgraph")
    listed = [*map(observation, spans)]
    for content in (
        {"data": listed, "meta": {"page": 1, "totalPages": 1}},
        {"trace": {"observations": listed}},
        "\n".join(map(json.dumps, listed)),
        [printed(span) for span in spans],
        [json.loads(printed(span)) for span in spans],
        "\n".join(printed(span, indent=None) for span in spans),
    ):
        assert readings(written(content)) == expected


def test_an_export_that_lacks_a_part_gives_no_case(written):
    spans, _ = recorded("langgraph")
    first, *rest = map(observation, spans)
    console = FORMS["console"](spans)
    for content in (
        {"observations": [first["id"], *rest]},
        {"observations": [first | {"output": "<truncated due to size exceeding limit>"}, *rest]},
        console[: console.rindex('"start_time"')],
    ):
        assert "partial_run" in run_import(written(content)).stderr


def generation(number, given, made, **more):
    times = {
        "startTime": f"2025-01-01T00:00:0{number}Z",
        "endTime": f"2025-01-01T00:00:0{number}.5Z",
    }
    ids = {"id": f"step-{number}", "traceId": "any text", "type": "GENERATION"}
    return ids | times | {"input": given, "output": made} | more


def test_a_download_that_parsed_a_calls_id_as_json(written):
    def said(role, **part):
        return {"role": role, "parts": [part]}

    asked, answer = (
        said("user", type="text", content="Hi"),
        said("assistant", type="text", content=7),
    )
    call = said("assistant", type="tool_call", id=["r", "c"], name="f", arguments={"a": 1})
    result = said("tool", type="tool_call_response", id=["r", "c"], response="ok")
    steps = [generation(1, [asked], [call]), generation(2, [call, result], [answer])]
    root = generation(0, [asked], [call, result, answer], type="AGENT", endTime="2025-01-02")
    listed = [root, *(step | {"parentObservationId": root["id"]} for step in steps)]

    calls = [{"name": "f", "arguments": {"a": 1}, "result": "ok"}]
    assert readings(written({"observations": listed})) == [["Hi", calls, "7", None]]


def test_the_tools_that_langchain_lists_as_messages_are_not_results(written):
    offered = {"role": "tool", "content": {"type": "function", "function": {"name": "f"}}}
    made = {"content": "Hello", "type": "AIMessageChunk", "tool_calls": [], "additional_kwargs": {}}
    step = generation(0, [{"role": "user", "content": "Hi"}, offered], made)

    assert readings(written({"observations": [step]})) == [["Hi", [], "Hello", None]]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ([{"traceId": "a", "id": "b", "localEndpoint": {}}], "a Zipkin export"),
        ({"spans": [{"context": {"span_id": 7}}], "final_output": ""}, "an any-agent trace"),
        ([{"id": "a", "run_type": "llm"}], "a LangSmith export"),
        ({"data": [{"id": "a", "timestamp": "", "sessionId": None}]}, "without their observations"),
        ({"traces": [{"traceID": "a", "rootServiceName": "b"}]}, "a Tempo search"),
        ([{"task_id": 0, "traj": []}], "`dfah import` reads"),
        ({"data": None, "errors": [{"code": 404}]}, "an API's error"),
        ({"colour": 1}, "with the keys 'colour'"),
        ("<!doctype html><title>Sign in</title>", "an HTML or XML page"),
        ("version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
    ids=range(10),
)
def test_another_file_is_refused_with_what_it_seems_to_be(written, content, kind):
    done = run_import(written(content))
    assert done.exit_code == 1 and kind in done.stderr
