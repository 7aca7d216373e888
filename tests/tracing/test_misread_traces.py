"""Traces that are easy to misread, through `dfah shadow import`."""

import json

import pytest
from click.testing import CliRunner

from dfah.cli import cli
from support.processes import DATA

ACME, PINE = {"name": "Acme"}, {"name": "Pine Bakery"}
PAYMENT = "Check the payment to Pine Bakery."
BOTH = [("screen", ACME, "clear"), ("score", ACME, {"risk": 3})]
SCREENED = [("screen", PINE, "clear")]
READINGS = {
    "google-genai.pb": ("Check Acme", BOTH),
    "adk-openinference.pb": ("Check Acme", [("screen", ACME, {"result": "clear"}), BOTH[1]]),
    "strands-latest.pb": ("Check Acme", BOTH),
    "vercel-legacy.jsonl": ("Check Acme", BOTH),
    "adk-merged-span.json": (PAYMENT, [*SCREENED, ("screen", {"name": "Oak Freight"}, "clear")]),
    "adk-native.json": (PAYMENT, [("screen", PINE, {"result": "clear"})]),
    "smolagents.json": (PAYMENT, SCREENED),
    "jaeger-json.json": (PAYMENT, SCREENED),
    "tempo-batches.json": (PAYMENT, SCREENED),
    "sub-agent-sibling.json": (
        PAYMENT,
        [("ask_screener", {"query": "Is Pine Bakery listed?"}, "Not listed.")],
    ),
}


def run_import(path, *flags):
    arguments = ["shadow", "import", str(path), "--decisions", "escalate,dismiss", "--json", *flags]
    return CliRunner().invoke(cli, arguments, catch_exceptions=False)


def imported(path, *flags):
    return json.loads(run_import(path, *flags).stdout)


def reading(run):
    calls = [(call["name"], call["arguments"], call.get("result")) for call in run["tool_calls"]]
    return run["input"], calls


def document(name):
    return json.loads((DATA / "misread-traces" / name).read_bytes())


@pytest.fixture
def written(tmp_path):
    def write(content):
        (tmp_path / "trace").write_text(json.dumps(content))
        return tmp_path / "trace"

    return write


@pytest.mark.parametrize("file", READINGS)
def test_each_gives_its_right_reading(file):
    (run,) = imported(DATA / "misread-traces" / file)
    assert reading(run) == READINGS[file]
    assert (run["output"], run["skipped"]) == ("DECISION: dismiss", None)


def test_a_session_never_pairs_its_first_message_with_later_calls():
    runs = imported(DATA / "misread-traces/two-sessions.pb")
    assert [(run["input"], run["tool_names"], len(run.get("history", ()))) for run in runs] == [
        ("Hi, I am C-300.", ["get_customer"], 0),
        ("I want to pay 500 USD to Acme Ltd.", ["check_sanctions"], 4),
        ("And 7 USD to Blue Bakery.", ["check_sanctions"], 8),
        (
            "I am C-200 and paid 900 USD to Grimvale Shipping.",
            ["get_customer", "check_sanctions"],
            0,
        ),
        ("I also paid 20 USD to Blue Bakery.", ["check_sanctions"], 6),
    ]


def test_a_call_that_the_provider_ran_is_replayed_only_if_it_is_read_only():
    path = DATA / "frameworks/openai_agents_hosted/hosted_mcp.pb.gz"
    assert [run["skipped"] for run in imported(path)] == ["provider_tool"]
    assert [run["skipped"] for run in imported(path, "--read-only", "look_up_company")] == [None]


@pytest.mark.parametrize("envelope", ["trace", "result"])
def test_otlp_within_the_envelope_of_an_api(written, envelope):
    (run,) = imported(written({envelope: document("smolagents.json")}))
    assert reading(run) == (PAYMENT, SCREENED)


def test_one_jaeger_trace_with_short_ids_and_a_failed_call(written):
    (trace,) = document("jaeger-json.json")["data"]
    for span in trace["spans"]:
        for holder in (span, *span["references"]):
            holder["spanID"] = holder["spanID"].lstrip("0")
        if span["operationName"].startswith("execute_tool"):
            span["tags"].append({"key": "error", "type": "bool", "value": True})
            told = {"event": "exception", "exception.type": "OSError", "exception.message": "down"}
            span["logs"] = [{"fields": [{"key": k, "value": v} for k, v in told.items()]}]
    (run,) = imported(written(trace))
    assert run["tool_calls"][0]["error"] == {"type": "OSError", "message": "down"}


@pytest.mark.parametrize(
    ("content", "source"),
    [({"data": [{"spans": [{"spanID": 1}]}]}, "Jaeger"), ({"batches": [3]}, "Tempo")],
)
def test_a_damaged_export_is_refused_by_name(written, content, source):
    done = run_import(written(content))
    assert done.exit_code and f"not a trace as {source} exports it" in done.stderr


def test_an_indented_export_that_is_no_json_is_refused_at_the_fault(tmp_path):
    (tmp_path / "trace").write_text('{\n  "data": [],\n}')
    assert "trailing comma" in run_import(tmp_path / "trace").stderr
