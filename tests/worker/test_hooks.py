"""Hooks, and what an episode knows of itself."""

import asyncio
import tempfile
import threading

import pytest

import dfah
from dfah_worker.agents.served import ServedAgent
from support.runs import outcomes_of, replay
from support.scripted import answer, make_agent


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


async def agrees(case, context):
    await context.tools.call("lookup")
    return answer(case, context, cost_usd=0.25)


def hooked(function=agrees, *, cases=2, **hooks):
    plain = make_agent(function, cases=cases)
    return dfah.agent(
        function,
        manifest=plain.manifest,
        tools=plain.tools,
        suite=plain.suite,
        hooks=dfah.Hooks(**hooks),
    )


def test_each_episode_has_fresh_state_which_is_torn_down_however_it_ends(tmp_path, temporary):
    events, release = [], threading.Event()

    def set_up(episode):
        assert not any(episode.folder.iterdir()) and episode.state == {"port": 7}
        (episode.folder / "db").write_text(f"{episode.case_id} {episode.replay_index}")
        return {"db": episode.folder / "db"}

    async def tear_down(episode):
        events.append(episode.state["db"].read_text())

    def play(case, context):
        found = dfah.current_episode().state["db"].read_text()
        assert found == f"{case.case_id} {context.replay_index}"
        if case.case_id == "c0001":
            release.wait()
        elif case.case_id == "c0002":
            raise RuntimeError
        return answer(case, context)

    agent = hooked(
        play,
        cases=3,
        worker_setup=lambda: events.append("up") or {"port": 7},
        worker_teardown=events.append,
        episode_setup=set_up,
        episode_teardown=tear_down,
    )
    replay(agent, tmp_path / "run", replays=2, concurrency=6, episode_timeout_s=0.5)
    release.set()

    kinds = sorted(str(outcome.error_kind) for outcome in outcomes_of(tmp_path / "run"))
    assert kinds == ["None"] * 2 + ["RuntimeError"] * 2 + ["episode_timeout"] * 2
    assert (events[0], events[-1]) == ("up", {"port": 7})
    assert sorted(events[1:-1]) == [f"c000{case} {n}" for case in range(3) for n in range(2)]
    assert not any(temporary.iterdir())


def test_a_failed_set_up_is_free_and_is_played_again_by_a_refill(tmp_path, temporary, capsys):
    calls, failures = [], [SystemExit("no database")]

    def set_up(episode):
        if failures:
            raise failures.pop()

    async def play(case, context):
        calls.append(case.case_id)
        return await agrees(case, context)

    agent = hooked(play, episode_setup=set_up)
    limits = {"replays": 2, "budget_usd": 10, "estimated_max_episode_cost_usd": 1}
    report = replay(agent, tmp_path / "run", **limits)

    assert (len(calls), report.total_cost_usd, report.observed_groups) == (3, 0.75, 1)
    assert any("set-up of 1 attempt failed" in warning for warning in report.warnings)
    assert "episode_setup raised SystemExit: no database" in capsys.readouterr().err
    assert not any(temporary.iterdir())

    report = replay(agent, tmp_path / "run", refill=1, **limits)
    assert (len(calls), report.total_cost_usd, report.observed_groups, report.dar) == (4, 1, 2, 1)


def test_a_set_up_that_never_works_halts_the_run(tmp_path):
    agent = hooked(cases=200, episode_setup=lambda episode: "a path")

    report = replay(agent, tmp_path / "run", replays=2, concurrency=32)

    assert "all with setup_failed" in report.partial_reason
    assert report.total_cost_usd == 0 and report.episodes_completed < 100


def test_a_tear_down_that_hangs_is_warned_of_and_its_folder_still_goes(tmp_path, temporary):
    async def hang(episode):
        (episode.folder / "locked").mkdir()
        (episode.folder / "locked" / "db").touch()
        (episode.folder / "locked").chmod(0o500)
        await asyncio.Event().wait()

    agent = hooked(episode_teardown=hang, timeout_s=0.05)
    report = replay(agent, tmp_path / "run", replays=2, concurrency=4)

    assert report.dar == 1
    assert any("tear-down of 4 episodes failed" in warning for warning in report.warnings)
    assert not any(temporary.iterdir())


def test_a_worker_whose_set_up_fails_plays_nothing_and_can_be_resumed(tmp_path):
    failures = [OSError("port taken")]

    def set_up():
        if failures:
            raise failures.pop()

    agent = hooked(worker_setup=set_up)
    with pytest.raises(dfah.ConfigurationError, match="worker_setup raised OSError: port taken"):
        replay(agent, tmp_path / "run", replays=2)

    assert replay(agent, tmp_path / "run", replays=2).observed_groups == 2


async def test_a_cancelled_run_tears_down_its_episodes_and_then_its_worker(tmp_path, temporary):
    events, is_playing = [], asyncio.Event()

    async def play(case, context):
        is_playing.set()
        await asyncio.Event().wait()

    agent = hooked(
        play,
        episode_teardown=lambda episode: events.append("episode"),
        worker_teardown=lambda state: events.append("worker"),
    )
    run = dfah.Replay(suite=agent.suite, out=tmp_path / "run", replays=2, concurrency=1)
    running = asyncio.create_task(run.arun(agent))
    await is_playing.wait()
    running.cancel()
    await asyncio.wait([running])

    assert events == ["episode", "worker"]
    assert not any(temporary.iterdir())


def test_a_traced_function_knows_its_episode_but_not_the_truth(tmp_path):
    seen = set()

    @dfah.traced_agent
    def triage(given):
        episode = dfah.current_episode()
        seen.add((episode.case_id, episode.replay_index, *episode.metadata.items()))
        return "yes"

    case = dfah.Case(case_id="a", input="?", metadata={"tier": "gold", "expected": "yes"})
    suite = dfah.Suite(suite_id="s", suite_version="1.0.0", decisions=("yes", "no"), cases=[case])
    dfah.Replay(suite=suite, out=tmp_path / "run", replays=2).run(triage)

    assert seen == {("a", 0, ("tier", "gold")), ("a", 1, ("tier", "gold"))}
    assert dfah.current_episode() is None


def test_hooks_are_part_of_the_build():
    def one(episode):
        return {"rows": 1}

    def two(episode):
        return {"rows": 2}

    agents = [make_agent(agrees), *(hooked(episode_setup=hook) for hook in (one, two, one))]
    plain, first, second, again = (ServedAgent.of(agent).route for agent in agents)

    assert len({plain, first, second}) == 3 and first == again


def _fixture_style(episode):
    yield


@pytest.mark.parametrize(
    "hooks, remedy",
    [
        ({"episode_setup": lambda: None}, r"called as episode_setup\(episode\)"),
        ({"episode_setup": _fixture_style}, "yields"),
        ({"worker_setup": "hooks:start"}, "takes a function"),
        ({"timeout_s": 0}, "above 0"),
    ],
)
def test_a_hook_that_could_not_work_is_refused_at_once(hooks, remedy):
    with pytest.raises(dfah.ConfigurationError, match=remedy):
        dfah.Hooks(**hooks)
