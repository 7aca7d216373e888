"""`dfah import`, on logs that the real tools wrote and on small ones of the same shape."""

import gzip
import json
import tracemalloc
import zipfile
from io import StringIO
from math import comb
from pathlib import Path
from random import Random

import pytest
from click.testing import CliRunner

import dfah
from dfah._files import json_stream
from dfah._logs.importing import import_logs
from dfah.cli import cli
from support.processes import TESTS, shared

LOGS = TESTS / "data/logs"


def command(*arguments, code=0):
    result = CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def printed(*arguments):
    return json.loads(command(*arguments, "--json").stdout)


def points(shown):
    return {name: each and round(each["point"], 4) for name, each in shown["intervals"].items()}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(rows, name="log.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def document(value, name="log.json"):
    Path(name).write_text(json.dumps(value, indent=1))
    return name


def imported(*arguments, out="run", code=0):
    command("import", *arguments, "--out", out, code=code)
    return printed("analyze", out)


def warns(shown, text):
    return any(text in warning for warning in shown["warnings"])


def row(case, replay, decision="yes", calls=("a",), **more):
    return {"case": case, "replay": replay, "decision": decision, "calls": calls} | more


def test_the_tau_bench_sample_gives_its_published_figures():
    shown = imported(shared("data/public/tau-airline-12-tasks.json"))

    assert shown["scores"]["reward"]["pass_k"] == pytest.approx([0.125, 0, 0, 0])
    expected = {"dar": 0.875, "tar_seq": 0.3333, "tar_bag": 0.3542, "tar_set": 0.4792}
    assert (expected | {"tar_strong": 0.3333}).items() <= points(shown).items()
    assert points(shown)["path_similarity"] == pytest.approx(0.402, abs=5e-4)
    changing = printed("analyze", "run", "--only-tools", "book_*,cancel_*,update_*,send_*")
    assert points(changing)["tar_seq"] == 0.6458


def test_an_old_inspect_log_gives_its_accuracy():
    shown = imported(shared("data/public/inspect-epochs.eval"))

    assert shown["scores"]["match"]["pass_k"] == [0.75, 0.5]
    assert shown["dar"] == 0.75
    assert warns(shown, "TAR compares empty paths")


def test_the_papers_episodes_give_its_table():
    episodes = shared("data/paper/episodes.jsonl")
    assert "gemini-2.0-flash" in command("import", episodes, "--out", "all", code=1).output
    for line in shared("data/paper/summary.csv").read_text().splitlines()[1:]:
        model, *cells = line.split(",")
        shown = imported(episodes, "--model", model, out=model)
        found = (
            shown["episodes_eligible"],
            shown["dar"],
            *map(shown["tar"].get, ("seq", "bag", "set")),
        )
        assert found == pytest.approx([float(cell) for cell in cells[2:7]], abs=1e-12)
        assert warns(shown, "only the names")


@pytest.mark.parametrize("name", ["inspect.eval", "inspect.json.gz"])
def test_a_log_of_the_real_inspect_gives_its_own_accuracy(name):
    own = json.loads(gzip.decompress((LOGS / "inspect.json.gz").read_bytes()))["results"]["scores"]

    shown = imported(LOGS / name)

    includes, brief = shown["scores"]["includes"], shown["scores"]["style.brief"]
    assert includes["mean"]["point"] == pytest.approx(own[0]["metrics"]["accuracy"]["value"])
    assert brief["mean"]["point"] == pytest.approx(own[1]["metrics"]["mean"]["value"])
    assert includes["pass_k"] == pytest.approx([13 / 18, 4 / 9, 1 / 2])
    assert includes["pass_k_cases"] == [3, 3, 2]
    assert (shown["observed_groups"], shown["dar"]) == (2, pytest.approx(5 / 6))
    assert shown["failed_tool_calls"] == [
        {"tool": "look_up", "calls": 8, "failed": 1, "causes": {}}
    ]
    assert warns(shown, "harness_error=1") and not warns(shown, "Inspect gives")


def test_every_reading_command_takes_an_imported_run_and_none_plays_it():
    shown = imported(LOGS / "inspect.eval", out="runs/a")
    # The same samples in another form are copies, and would otherwise pass for agreement.
    again = imported(LOGS / "inspect.json.gz", LOGS / "inspect.eval", out="runs/b")

    assert again["case_reports"] == shown["case_reports"] and warns(again, "logged before")
    assert shown["imported"]["files"][0]["episodes"] == 9
    command("analyze", "runs/a", "--report", "page.html", "--markdown", "page.md", "--csv", "a.csv")
    for page in ("page.html", "page.md"):
        assert "imported from Inspect logs, not observed" in Path(page).read_text()
    assert printed("inspect", "runs/a")["queue"][0]["case_id"] == "flips"
    assert len(printed("inspect", "runs/a", "--case", "breaks")["episodes"]) == 3
    assert printed("compare", "runs/a", "runs/b")["cases_paired"] == 2
    assert "runs/a" in command("runs", "--store", "runs").output.replace("\na ", "\nruns/a ")
    for reading in (["verify"], ["status"], ["manifest", "show"], ["export", "--out", "export"]):
        command(*reading, "runs/a")
    command("pull", "runs/a", "copy")
    report = dfah.Report.from_json("runs/a")
    assert report.artifacts_verified and len(report.explain_case("runs/a", "flips").episodes) == 3
    Path("policy.yaml").write_text("max_cost_per_case_usd: 100")
    assert "unknown" in command("gate", "runs/a", "policy.yaml", code=1).output
    for playing in (["resume"], ["run", "--agent", "dfah.demo:toy_agent", "--out"]):
        assert "was imported" in command(*playing, "runs/a", code=1).output
    assert "is in use" in command("import", LOGS / "inspect.eval", "--out", "runs/a", code=1).output
    assert printed("analyze", "runs/a")["report_id"] == shown["report_id"]
    stored = b"".join(path.read_bytes() for path in Path("runs/a").rglob("*.json"))
    assert b"rivate" not in stored + Path("page.html").read_bytes()


def test_inspect_says_when_its_own_figure_is_another_and_reads_calls_from_events():
    log = json.loads(gzip.decompress((LOGS / "inspect.json.gz").read_bytes()))
    plain = imported(document(log), out="plain")
    log["results"]["scores"][0] |= {"reducer": "max", "metrics": {"accuracy": {"value": 1.0}}}
    log["eval"]["dataset"]["sample_ids"].append("never run")
    for sample in log["samples"]:
        del sample["messages"][1:]

    shown = imported(document(dict(reversed(log.items()))))

    assert shown["case_reports"] == plain["case_reports"]
    assert warns(
        shown, "accuracy 1.000 with the reducer 'max', but the mean of its epochs is 0.722"
    )
    assert shown["cases_selected"] == 4 and warns(shown, "(3 episodes missing)")
    by_brevity = imported("log.json", "--score", "style.brief", out="brief")
    assert printed("inspect", "brief")["queue"][0]["decisions"] == {"fail": 2, "pass": 1}
    assert by_brevity["scores"] == shown["scores"]


def test_an_older_inspect_logs_path_has_a_subtasks_calls_and_none_of_a_scorers():
    def tool(name, *nested):
        return {"event": "tool", "id": name, "function": name, "arguments": {}, "events": nested}

    step = {"event": "step", "type": "scorer"}
    events = [tool("ask", {"event": "subtask", "events": [tool("search")]})]
    events += [step | {"action": "begin"}, tool("grade"), step | {"action": "end"}]
    sample = {"id": 1, "scores": {"match": {"value": "C"}}, "events": events}
    samples = [sample | {"epoch": epoch} for epoch in (1, 2)]

    imported(document({"status": "success", "eval": {"task": "t"}, "samples": samples}))

    assert [call["tool"] for call in dfah.read_rows("run", "calls")] == ["ask", "search"] * 2


def test_text_that_is_no_grade_counts_as_inspect_counts_it():
    log = json.loads(gzip.decompress((LOGS / "inspect.json.gz").read_bytes()))
    for sample in log["samples"]:
        if sample["id"] == "steady":
            sample["scores"]["includes"]["value"] = "unsure"
    log["results"]["scores"][0]["metrics"]["accuracy"]["value"] = accuracy = (2 / 3 + 1 / 2) / 3

    shown = imported(document(log))
    del log["results"]["scores"][0]
    unaveraged = imported(document(log), out="other")

    assert shown["scores"]["includes"]["mean"]["point"] == pytest.approx(accuracy)
    assert warns(shown, "3 of the episodes have a score that is no grade")
    assert not warns(shown, "Inspect gives")
    assert unaveraged["scores"]["includes"]["scored"] == 5


def test_tau_bench_as_its_agent_loop_ends_a_conversation():
    def asks(name):
        call = {"id": "reused", "type": "function", "function": {"name": name, "arguments": "{}"}}
        return {"role": "assistant", "content": None, "tool_calls": [call], "function_call": None}

    def told(content):
        return {"role": "tool", "tool_call_id": "reused", "name": "any", "content": content}

    user, words = {"role": "user", "content": ""}, {"role": "assistant", "tool_calls": None}
    trajectories = [
        [asks("think"), told(""), asks("transfer"), told("Transfer successful")],
        [asks("respond"), user, asks("book"), told("Error: no seat")],
        [words | {"content": None}, user, words | {"content": "Bye"}, user],
    ]
    info = {"task": {"instruction": "x"}, "reward_info": None}  # It ran out of steps.
    trials = [
        {"task_id": 0, "trial": number, "reward": 0.0, "info": info, "traj": [user, *each]}
        for number, each in enumerate(trajectories)
    ]

    shown = imported(document(trials))

    paths = [json.loads(each["path"]) for each in dfah.read_rows("run", "episodes")]
    assert paths == [["think", "transfer"], ["respond", "book"], []]
    assert (shown["observed_groups"], shown["failed_tool_calls"]) == (1, [])


def test_a_policy_and_the_tables_take_an_imported_run():
    imported(lines([row("a", 0, calls=["look", "pay"]), row("a", 1, calls=["pay"])]))
    Path("all.yaml").write_text("min_tar_seq: 1")
    Path("paying.yaml").write_text("min_tar_seq: 1\nonly_tools: [pay]")

    command("gate", "run", "all.yaml", code=1)
    assert "not observed" in command("gate", "run", "paying.yaml").output
    assert [each["tool"] for each in dfah.read_rows("run", "calls")] == ["look", "pay", "pay"]
    for episode in dfah.read_rows("run", "episodes"):
        assert episode["cost_usd"] is episode["latency_ms"] is episode["started_at"] is None
    exported = dfah.export_every_eval_ever("run", "exported").instances_path.read_text()
    assert json.loads(exported.splitlines()[0])["performance"]["latency_ms"] is None


def test_tau_bench_errors_are_failed_episodes_and_text_actions_are_calls():
    def trial(task, number, tool):
        action = f'Thought: hm\nAction:\n{{"name": "{tool}", "arguments": {{}}}}'
        said = [("user", "hi"), ("assistant", action), ("user", "API output: ok")]
        traj = [{"role": role, "content": content} for role, content in said]
        return {"task_id": task, "trial": number, "reward": 1.0, "info": {}, "traj": traj}

    crashed = {"task_id": 1, "trial": 1, "reward": 0.0, "info": {"error": "boom"}, "traj": []}

    shown = imported(document([trial(0, 0, "a"), trial(1, 0, "a"), trial(0, 1, "b"), crashed]))

    assert shown["scores"]["reward"]["pass_k"] == [0.75, 0.5]
    assert (shown["observed_groups"], shown["dar"], shown["tar"]["seq"]) == (1, 1, 0.5)
    assert shown["usage"] == dict.fromkeys(shown["usage"])


def test_tau2_counts_only_the_agents_calls_in_one_file_or_many():
    def simulation(task, trial, users_tool, ending="user_stop"):
        messages = []
        for who, name in (("assistant", "look"), ("user", users_tool)):
            call = {"id": who, "name": name, "arguments": {}, "requestor": who}
            answer = {"id": who, "role": "tool", "content": name, "requestor": who, "error": False}
            messages += [{"role": who, "content": None, "tool_calls": [call]}, answer]
        played = {"termination_reason": ending, "reward_info": {"reward": 1}, "messages": messages}
        return {"task_id": task, "trial": trial, "agent_cost": 0.25, "duration": 2} | played

    info = {"num_trials": 2, "agent_info": {"llm": "m"}, "environment_info": {"domain_name": "d"}}
    header = {"info": info, "tasks": [{"id": "x"}, {"id": "y"}]}
    played = [simulation("x", 0, "a"), simulation("x", 1, "b"), simulation("y", 0, "a")]
    played.append(simulation("y", 1, "a", "infrastructure_error"))
    Path("simulations").mkdir()
    for number, each in enumerate(played):
        document(each, f"simulations/{number}.json")

    one = imported(document(header | {"simulations": played}), out="one")
    many = imported(document(header | {"simulation_index": []}), out="many")

    for shown in (one, many):
        assert (shown["suite_id"], shown["manifest"]["model"]) == ("tau2-bench-d", "m")
        assert (shown["observed_groups"], shown["tar"]["strong"]) == (1, 1)
        assert (shown["total_cost_usd"], shown["total_latency_ms"]) == (1, 8000)
        assert shown["scores"]["reward"]["pass_k_cases"] == [2, 1]


def test_tau2_leaves_out_the_calls_that_a_task_begins_with():
    def exchange(name):
        call = {"id": name, "name": name, "arguments": {}}
        return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "id": name}]

    task = {"id": "x", "initial_state": {"message_history": exchange("given")}}
    messages = exchange("given") + exchange("made")
    played = [{"task_id": "x", "reward_info": {"reward": 1}, "messages": messages}] * 2

    imported(document({"tasks": [task], "simulations": played}))

    assert [call["tool"] for call in dfah.read_rows("run", "calls")] == ["made"] * 2


def test_calls_and_both_kinds_of_message_give_one_path():
    function = {"name": "find", "arguments": '{"b": 2, "a": 1}'}
    openai = [
        {
            "role": "assistant",
            "tool_calls": [{"id": "1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "1", "content": '{"n": 1}'},
    ]
    use = {"type": "tool_use", "id": "2", "name": "find", "input": {"a": 1, "b": 2}}
    answer = {"type": "tool_result", "tool_use_id": "2", "content": '{"n":1}'}
    anthropic = [{"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}]
    rows = [{"case": 7, "reward": True, "messages": each} for each in (openai, anthropic)]
    rows.append({"Case ID": "7", "reward": "1", "calls": [function | {"result": {"n": 1}}]})
    odd = {"name": "f", "arguments": {"x": float("nan")}, "result": "\ud800"}
    rows += [{"case": "odd", "reward": 0, "calls": [odd]}] * 3
    rows += [{"case": "blind", "reward": 0}] * 3

    shown = imported(lines(rows))

    assert (shown["observed_groups"], shown["dar"], shown["tar"]["strong"]) == (2, 1, 1)
    assert warns(shown, "the path of 3 episodes is unavailable")


def test_calls_that_were_not_read_do_not_pass_for_agreement():
    def calls(key):
        return [row("a", n, calls=[{"name": "f", key: {"n": n}, "result": 1}]) for n in (0, 1)]

    use = {"type": "tool_use", "id": "1", "name": "find", "input": {}}
    messages = [{"role": "assistant", "content": [use]}]
    at_odds = [row("b", n, calls=[], messages=messages) for n in (0, 1)]

    shown = imported(lines(calls("parameters") + at_odds))
    unread = imported(lines(calls("tool_input")), out="other")

    assert (shown["observed_groups"], shown["tar"]["strong"]) == (1, 0.5)
    assert warns(shown, "their `calls` are empty, but their `messages` hold calls")
    assert warns(unread, "2 of the episodes have a call with no `arguments`")
    assert not warns(shown, "no `arguments`")


@pytest.mark.parametrize("seed", range(3))
def test_uneven_repeats_in_any_order_are_counted_and_never_padded(seed):
    random = Random(seed)
    scores = {f"c{n}": [random.randrange(2) for _ in range(1 + n % 4)] for n in range(12)}
    rows = [
        {"case": case, "replay": 1 + n, "score": score, "calls": []}
        for case, each in scores.items()
        for n, score in enumerate(each)
    ]
    random.shuffle(rows)

    shown = imported(lines(rows[:9], "a.jsonl"), lines(rows[9:], "b.jsonl"))
    two = imported("a.jsonl", "b.jsonl", "--replays", 2, out="two")

    for k, found in enumerate(shown["scores"]["score"]["pass_k"], 1):
        chances = [comb(sum(s), k) / comb(len(s), k) for s in scores.values() if len(s) >= k]
        assert found == pytest.approx(sum(chances) / len(chances))
    assert (shown["episodes_completed"], shown["observed_groups"]) == (30, 3)
    assert warns(shown, "9 of 12 cases have fewer than 4 repeats (18 episodes missing)")
    agreeing = [1 if s[0] == s[1] else 0.5 for s in scores.values() if len(s) > 1]
    assert two["dar"] == pytest.approx(sum(agreeing) / 9)
    assert warns(two, "9 episodes after the first 2")


def test_cases_of_two_tasks_stay_apart_and_files_add_repeats():
    first, second = ([row(1, 0, said, task=task) for task in "xy"] for said in ("Yes", "yes"))

    shown = imported(lines(first, "a.jsonl"), lines(second, "b.jsonl"))

    assert [case["case_id"] for case in shown["case_reports"]] == ["x/1", "y/1"]
    assert warns(shown, "in several files") and warns(shown, "differ only in capitals")


GOOD = json.dumps(row("a", 0)) + "\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("case,replay\n", "line 1: this is not JSON, since it starts with 'c'"),
        ('{"resourceSpans": []}', "seems to be a trace"),
        (GOOD, "no case was run more than once"),
        (GOOD + "\n" + GOOD, "line 3: case 'a' has replay 0 twice"),
        (GOOD + GOOD[:20], "line 2: the JSON ends too early"),
        (GOOD + '{"case": "a", "replay": -1}', "line 2: `replay` is -1"),
        (GOOD + '{"case": "a", "case": "b"}', "given twice"),
        (GOOD + '{"replay": 1}', "`case` is missing"),
        (GOOD + '{"case": 1, "scores": {"a": 1, "b": 0}}', "--score"),
        (GOOD + "[" * 100_000, "nested more than"),
        ("PK\x03\x04 and no more", "damaged or cut short"),
    ],
    ids=lambda each: each[-25:],
)
def test_a_failed_import_names_the_cause_and_leaves_nothing(text, cause, tmp_path):
    Path("log").write_text(text)

    assert cause in command("import", "log", "--out", "deep/run", code=1).output
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


def test_a_copy_another_suite_and_a_damaged_sample_are_refused():
    def suite(name):
        info = {"task": {"instruction": name}}
        return document([{"task_id": 0, "trial": 0, "info": info, "traj": []}], name)

    damaged = bytearray((LOGS / "inspect.eval").read_bytes())
    entry = zipfile.ZipFile(LOGS / "inspect.eval").getinfo("samples/flips_epoch_1.json")
    damaged[entry.header_offset + 500] ^= 1
    Path("bad.eval").write_bytes(damaged)

    for files, cause in [
        ([suite("air"), "air"], "a copy of air"),
        (["air", suite("shop")], "has another input"),
        (["bad.eval"], "flips_epoch_1.json' is damaged"),
    ]:
        assert cause in command("import", *files, "--out", "run", code=1).output


def test_the_stream_reads_alike_wherever_its_buffer_ends(monkeypatch):
    values = [
        {"n": 10**n / 7, "é\\": [True, None, "\U0001f600" * n, float("inf")]} for n in range(30)
    ]
    text = json.dumps(values, indent=1) + "\n12345.5e3"
    starts = [n for n, line in enumerate(text.split("\n"), 1) if line in (" {", "12345.5e3")]
    for size in (1, 2, 7, 64, 65, 100):
        monkeypatch.setattr(json_stream, "_CHUNK", size)
        found = list(json_stream.JsonStream(Path(), StringIO(text)).records())
        assert found == list(zip(starts, [*values, 12345.5e3], strict=True))


def test_memory_does_not_grow_with_a_logs_content():
    calls = [{"name": "a", "result": "x" * 100_000}]
    document([row(n % 100, n // 100, calls=calls) for n in range(300)])
    tracemalloc.start()
    try:
        import_logs([Path("log.json")], Path("run"))
        assert tracemalloc.get_traced_memory()[1] < Path("log.json").stat().st_size / 3
    finally:
        tracemalloc.stop()
