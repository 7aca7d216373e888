"""Path similarity, the filter on tools, and pass^k."""

import json
from itertools import combinations
from random import Random
from statistics import fmean

import pytest
from click.testing import CliRunner

from dfah._logs.importing import import_logs
from dfah.cli import cli
from dfah_coordinator.measures import similarity
from dfah_coordinator.measures.groups import measure_group
from dfah_coordinator.measures.pass_k import PassTally
from dfah_coordinator.measures.tool_filter import filtered_group
from dfah_protocol.formats.pack import IDENTITY_BYTES, Extras, Outcome
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.states import ChannelState, EpisodeStatus


def group(paths, extras=None):
    def outcome(path):
        calls = tuple(path), bytes(IDENTITY_BYTES * len(path)), (None,) * len(path)
        seen = ChannelState.OBSERVED_NONEMPTY if path else ChannelState.OBSERVED_EMPTY
        played = 0, 0, EpisodeStatus.VALID, 0, 0, 0, True, None, "yes", seen
        return Outcome(*played, *calls, extras=extras)

    return measure_group("case", "task", [*map(outcome, paths)], [])


def distance(a, b):
    row = list(range(len(b) + 1))
    for i, ours in enumerate(a, 1):
        above, row = row, [i]
        for j, theirs in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (ours != theirs)))
    return row[-1]


def test_similarity_is_its_definition():
    random = Random(0)
    for _ in range(200):
        paths = [random.choices("abc", k=random.randrange(5)) for _ in range(random.randint(2, 6))]
        pairs = [1 - distance(a, b) / max(len(a), len(b), 1) for a, b in combinations(paths, 2)]
        assert similarity.path_similarity(group(paths)) == pytest.approx(fmean(pairs))


def test_very_many_paths_give_nearly_the_same_from_a_part_of_their_pairs(monkeypatch):
    random = Random(0)
    many = group([random.choices("abcd", k=random.randrange(20)) for _ in range(300)])
    whole = similarity.path_similarity(many)
    monkeypatch.setattr(similarity, "MOST_PATHS_IN_FULL", 100)
    monkeypatch.setattr(similarity, "_MOST_PAIRS", 4950)
    similarity._mean_similarity.cache_clear()

    assert similarity.path_similarity(many) == pytest.approx(whole, abs=0.01)


def test_the_filter_keeps_each_call_in_its_turn():
    [first, _] = filtered_group(group(["awaw"] * 2, Extras(turn_ends=(1, 3, 4))), ("w",)).replays

    assert (first.tool_names, first.turn_ends) == (("w", "w"), (0, 1, 2))


@pytest.mark.parametrize(
    ("scorer", "scores", "expected"),
    [
        (Scorer("s", "1"), [1, 1, 0], [2 / 3, 1 / 3, 0]),
        (Scorer("s", "1", higher_is_better=False), [1, 1, 0], [1 / 3, 0, 0]),
        (Scorer("s", "1"), [1, 0.5], None),
        (Scorer("s", "1", lowest=0, highest=5), [1, 0], None),
    ],
)
def test_pass_k_needs_a_yes_or_no_score(scorer, scores, expected):
    tally = PassTally(scorer)
    tally.add("task", scores)

    assert tally.result()[0] == (expected and pytest.approx(expected))


def test_the_queue_and_the_filter_from_the_command_line(tmp_path):
    paths = {"close": ["abcdw", "abcew"], "far": ["abcw", "xyzw"], "writes": ["abcd", "abcw"]}
    rows = [
        {"case": case, "decision": "yes", "calls": list(path)}
        for case, both in paths.items()
        for path in both
    ]
    (tmp_path / "log").write_text(json.dumps(rows))
    import_logs([tmp_path / "log"], run := tmp_path / "run")

    def command(*arguments):
        return CliRunner().invoke(cli, [*map(str, arguments), "--json"])

    queue = json.loads(command("inspect", run).stdout)["queue"]
    assert [(each["case_id"], each["path_similarity"]) for each in queue] == [
        ("far", 0.25),
        ("writes", 0.75),
        ("close", 0.8),
    ]
    only = "--only-tools", "w*, typo"
    shown = json.loads(command("analyze", run, *only).stdout)
    assert shown["tar"]["seq"] == pytest.approx(5 / 6) and shown["only_tools"] == ["w*", "typo"]
    assert "the pattern 'typo' matches no tool" in shown["warnings"][1]
    assert json.loads(command("inspect", run, *only).stdout)["varied_groups"] == 1
    case = json.loads(command("inspect", run, "--case", "far", *only).stdout)
    assert [each["tool_sequence"] for each in case["episodes"]] == [["w"], ["w"]]
    compared = json.loads(command("compare", run, run, *only).stdout)
    assert compared["differences"]["tar_seq"]["b"] == pytest.approx(5 / 6)
    for reading in (["analyze"], ["inspect"], ["compare", run]):
        refused = command(*reading, run, "--only-tools", "typo")
        assert refused.exit_code and "matches no call" in refused.output
