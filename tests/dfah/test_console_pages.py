"""The console's pages, read as HTML."""

import asyncio
import json
import re
import shutil
from html import unescape
from urllib.parse import quote

import pytest

import dfah
from dfah._console import cache
from dfah._console.pages.transcripts import folded
from dfah._loops import run_blocking
from dfah_coordinator.measures.dialogue import Entry, Part
from dfah_coordinator.measures.side_by_side import Row, SideBySide
from dfah_coordinator.studies.outlines import keep_outline, read_outline
from dfah_storage.locations import open_store
from support.consoles import console_in_thread
from support.processes import DATA
from support.small_study import write_study
from support.tabled import command, run_table

pytestmark = pytest.mark.slow

MARKUP = "<u>'\"&#{{7*7}}/../?x"
STEADY = [("yes", ["open"])] * 3
TABLE = {
    MARKUP: [("yes", ["open", MARKUP]), ("no", ["open"]), ("yes", ["open", MARKUP])],
    "..": [("yes", ["open", "pay"]), ("yes", ["pay", "open"]), ("yes", ["open", "pay"])],
    "twice": [("yes", ["pay", "pay"]), ("yes", ["pay"]), ("yes", ["pay"])],
    "secret": [("yes", [("open", {"account": value})]) for value in ("ZX-1", "ZX-1", "ZX-2")],
    "broken": [("yes", ["open"]), (None, []), ("yes", ["open"])],
    "steady": STEADY,
}
RUN = "a <u>#1%"
OF_RUN = f"/runs/{quote(RUN)}"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder, golden = tmp_path_factory.mktemp("local") / ".dfah", DATA / "golden/0.2.0/stored"
    shutil.copytree(golden / "shadow", folder / "runs")
    shutil.copytree(golden / "studies/finished", folder / "studies/finished")
    policy = dfah.GatePolicy(min_dar=0.99, max_gap=0.5, rules=[{"require": "open"}])
    named = {"model": MARKUP, "task": lambda case: MARKUP if case == "twice" else "usual"}
    run_table(folder / "runs" / RUN, TABLE, gate=policy, transcripts=True, **named)
    run_table(folder / "runs/before", dict.fromkeys(TABLE, STEADY), **named)
    return folder / "runs"


@pytest.fixture(scope="module")
def served(store):
    with console_in_thread(store, serves_transcripts=True) as console:
        yield console


def read(console, address, status=200):
    while (answer := console.get(address.partition("#")[0])).status == 202:
        assert "Retry-After" in answer.headers
    assert answer.status == status, (address, answer.text[-600:])
    return answer.text.partition("</style>")[2]


def links_in(page):
    return [unescape(each) for each in re.findall(r'href="(/[^"]*)"', page)]


def cases_in(page):
    return [unescape(each) for each in re.findall(r'data-key="case" dir="auto">(.*?)</b>', page)]


def test_every_link_leads_somewhere_and_text_stays_text(served):
    seen, waiting, kinds = set(), ["/"], set()
    while waiting:
        address = waiting.pop().partition("#")[0]
        # One address for each page and set of parameters, and every case of the odd run.
        kind = (
            address
            if re.fullmatch(rf"{OF_RUN}/case\?id=[^&]*", address)
            else re.sub("=[^&]*", "", address)
        )
        if kind not in kinds and kind.count("&") < 3:
            kinds.add(kind)
            seen.add(address)
            page = read(served, address)
            assert "<u>" not in page, address
            waiting += links_in(page)
    assert {"/studies/finished", "/streams/shadow", "/suites", "/workers"} <= seen
    assert sum(bool(re.fullmatch(rf"{OF_RUN}/case\?id=[^&]*", each)) for each in seen) == len(TABLE)
    assert any(each.startswith("/runs/finished.") for each in seen)


def test_a_count_leads_to_as_many_cases(served):
    page = read(served, OF_RUN)
    parts = re.findall(r'<section id="(?:kinds|tools|ineligible)">.*?</section>', page, re.S)
    counts = re.findall(r'<a class="figure" href="([^"]*)"[^>]*>(\d+)</a>', "".join(parts))
    assert len(counts) > 10
    for address, count in counts:
        assert len(cases_in(read(served, unescape(address)))) == int(count), address


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("", [MARKUP, "twice", "..", "secret", "broken", "steady"]),
        ("figure=dar", [MARKUP]),
        ("figure=flagged&sort=-case", ["twice", "secret", ".."]),
        ("tool=open&use=never", ["twice"]),
        ("q=PAY&task=usual", [".."]),
        ("q=brok", ["broken"]),
        ("sort=-tar&page=99", ["secret", "steady", MARKUP, "twice", "..", "broken"]),
        ("finding=nonsense", []),
    ],
)
def test_cases_are_filtered_and_sorted_on_the_server(served, query, found):
    assert cases_in(read(served, f"{OF_RUN}?{query}")) == found


def test_a_policy_is_told_in_words(served):
    rows = re.sub(r"(<[^>]*>|\s)+", " ", read(served, OF_RUN))
    assert re.search(
        r"Decision agreement \(DAR\) 0.958333 at least 0.99 0.0317 too low Not met", rows
    )
    assert re.search(r"Gap \(DAR − TARseq\) \S+ at most 0.5 \S+ to spare Met", rows)


def test_transcripts_are_served_only_when_that_is_switched_on(store, served):
    address = f"{OF_RUN}/case?id=secret"
    assert re.search(r"ZX-<mark>2", read(served, address))
    with console_in_thread(store) as guarded:
        for each in (address, f"{address}&left=0&right=2", OF_RUN):
            assert "ZX-" not in read(guarded, each)
        assert "does not serve transcripts" in read(guarded, address)


@pytest.mark.parametrize(
    ("address", "status", "said"),
    [
        ("/runs/none", 404, "no run named"),
        ("/runs/..%2Fstudies", 404, "no such page"),
        (f"{OF_RUN}/case?id=none", 404, "has no case"),
        (f"{OF_RUN}/case?id=secret&left=7", 400, "has no replay 7"),
        (f"{OF_RUN}/case?id=secret&left=-1", 400, "must be a replay"),
        ("/?page=two", 400, "whole number"),
        ("/suite?id=none", 404, "no run is of a suite"),
        ("/studies/none", 404, "no study named"),
        ("/streams/none", 404, "no shadow stream"),
        ("/compare?a=before&b=none", 404, "no run named"),
        ("/compare?a=before&b=shadow-20261225-093849", 409, "different suites"),
    ],
)
def test_a_bad_address_is_explained(served, address, status, said):
    assert said in read(served, address, status)


def test_a_page_follows_a_new_verdict_a_replaced_run_and_damage(tmp_path, policy_file):
    run = tmp_path / "store/run"
    run_table(run, {"first": STEADY})
    with console_in_thread(run.parent) as console:
        assert cases_in(read(console, "/runs/run")) == ["first"]
        command("gate", run, policy_file("required_replays: 9"), expect=1)
        assert "Policy failed" in read(console, "/runs/run")
        shutil.rmtree(run)
        run_table(run, {"second": STEADY})
        assert cases_in(read(console, "/runs/run")) == ["second"]
        next(run.glob("packs/*/*")).write_bytes(b"changed")
        assert "packs/00000" in read(console, "/runs/run/case?id=second", 409)


def test_no_pass_or_figure_is_shown_without_its_warnings(tmp_path, policy_file, monkeypatch):
    run = tmp_path / "picked"
    agent = ("--agent", "dfah.demo:triage_agent")
    command("run", *agent, "--case", "PAY-001", "--out", run)
    command("gate", run, policy_file("rules: [{forbid: misspelt}]"))
    warnings = json.loads(command("analyze", run, "--json").stdout)["warnings"]
    assert len(warnings) == 2 and "--case" in warnings[0] and "misspelt" in warnings[1]
    assert "warnings: 2" in command("status", run).stdout
    assert re.search(r" 2 +passed", command("runs", "--store", tmp_path).stdout)
    monkeypatch.setattr("dfah._console.pages.case._QUICK_EPISODES", 0)
    with console_in_thread(tmp_path) as console:
        for address in ("/", "/suites", "/suite?id=triage-demo", "/runs/picked/case?id=PAY-001"):
            assert "2 warnings" in read(console, address), address
        assert re.search(r'class="[^"]*warn"[^>]*>Passed', read(console, "/"))
        page = unescape(read(console, "/runs/picked"))
        assert all(warning[1:] in page for warning in warnings)
        (listed,) = console.get("/api/runs").json["runs"]
        assert listed["summary"] == console.get("/api/runs/picked").json["summary"]
        assert (listed["summary"]["verdict"], listed["summary"]["warnings"]) == ("passed", 2)


def test_a_trend_says_that_its_runs_hold_other_cases(tmp_path, served):
    for name, cases in {"whole": "abc", "part": "a"}.items():
        run_table(tmp_path / name, dict.fromkeys(cases, STEADY))
    address = next(each for each in links_in(read(served, "/?q=before")) if "/suite?" in each)
    assert "do not play the same cases" not in read(served, address)
    with console_in_thread(tmp_path) as console:
        assert "they hold from 1 to 3" in read(console, address)


def test_a_run_whose_warnings_were_not_counted_says_so(served):
    assert "may have warnings" in read(served, "/?q=shadow")
    assert "may have warnings" not in read(served, "/?q=before")


def test_a_study_outline_of_format_1_is_read_and_written_the_same(tmp_path):
    stored, store = (
        (DATA / "golden/study-outline-1.json").read_bytes(),
        open_store(tmp_path / "runs"),
    )
    shutil.copytree(DATA / "golden/0.2.0/stored/studies/finished/runs", tmp_path / "runs")
    run_blocking(store.create(key := ".studies/finished/000000000000000", stored))
    with console_in_thread(tmp_path / "runs") as console:
        assert "thorough" in read(console, "/studies/finished")
    outline = run_blocking(read_outline(store, "finished"))
    assert (outline.baseline, outline.budget_usd, len(outline.snapshot_runs)) == ("quick", 1, 1)
    run_blocking(keep_outline(again := open_store(tmp_path / "again"), "finished", outline))
    assert run_blocking(again.get(key)) == stored


def test_a_study_is_found_in_its_store_with_the_figures_of_its_command(tmp_path):
    printed = json.loads(
        command("study", write_study(tmp_path), "--out", tmp_path, "--json").stdout
    )
    accuracy = printed["variants"][1]["scores"]["accuracy"]["mean"]["point"]
    with console_in_thread(tmp_path / "runs") as console:
        page = read(console, "/studies/small")
        (address,) = re.findall(rf'href="([^"]*score:accuracy[^"]*)">{accuracy:.3f}<', page)
        assert cases_in(read(console, unescape(address))) == ["c1"]
        moved = read(console, next(each for each in links_in(page) if "score%5Baccuracy" in each))
        assert "score[accuracy] 1.000 → 0.000" in moved
        shutil.rmtree(tmp_path / "runs/small.careless")
        assert "has not begun, or was deleted" in read(console, "/studies/small")


def test_a_long_transcript_is_cut_around_its_first_difference():
    def entries(word):
        steps = [Entry(Part.TEXT, f"step {n}") for n in range(900)]
        return [*steps, Entry(Part.TEXT, f"{'a ' * 40_000}{word}{' z' * 40_000}"), *steps]

    rows = list(map(Row, entries("left"), entries("right")))
    blocks = folded(SideBySide((0, 1), rows, 900, None, None, True))

    lines = [line for block in blocks for line in block.lines]
    assert len(lines) < 700 and len(lines) + sum(block.left_out for block in blocks) == len(rows)
    (block,) = (each for each in blocks if any(line.is_first_difference for line in each.lines))
    left, right = block.lines[-1].sides
    assert not block.is_folded and (left.marked, right.marked) == ("left", "right")
    assert 0 < left.left_out == len(left.entry.text) - len("".join(left[1:6]))


def test_slow_work_is_done_once_and_its_failure_is_not_hidden(monkeypatch):
    async def main():
        kept, calls, is_free = cache.Cache(), [], asyncio.Event()

        async def make():
            calls.append(None)
            await is_free.wait()
            if len(calls) > 1:
                raise dfah.ArtifactError("changed")
            return "read"

        monkeypatch.setattr(cache, "_WAIT_S", 0)
        assert [await kept.get("run", make, lasts=0) for _ in range(3)] == [None] * 3
        is_free.set()
        await asyncio.sleep(0)
        assert kept.peek("run", None).value == "read" and len(calls) == 1
        assert kept.peek("run", "sealed again") is None
        with pytest.raises(dfah.ArtifactError):
            await kept.get("run", make)
        assert kept.peek("run", None) is None

    run_blocking(main())
