"""A new release is no new build, unless it changed how that kind of agent is measured."""

import msgspec
import pytest

import dfah
from dfah_coordinator.runs.live_workers import LiveWorkers
from dfah_protocol import __version__, agent_kinds, messages
from dfah_protocol.builds import build_of, route_of
from dfah_protocol.messages import Heartbeat, Offer, Topic
from dfah_protocol.obstacles import WaitReason
from dfah_protocol.queue.memory import MemoryQueue
from support.scripted import answer, make_agent


def released_as(version, calls, **more):
    async def play(case, context):
        calls.append(case.case_id)
        return answer(case, context, cost_usd=0.1)

    made = make_agent(play, cases=4)
    manifest = made.manifest.model_copy(update={"library_version": version, **more})
    return dfah.agent(play, manifest=manifest, tools=made.tools, suite=made.suite)


def replay(agent, budget_usd, **options):
    limits = {"budget_usd": budget_usd, "estimated_max_episode_cost_usd": 0.1}
    return dfah.Replay(suite=agent.suite, **limits, **options).run(agent)


@pytest.fixture
def changed_method(monkeypatch):
    changed = msgspec.structs.replace(agent_kinds.ADAPTER, changed_in=(__version__,))
    monkeypatch.setitem(agent_kinds.KINDS, None, changed)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("out", [None, "run"])
def test_a_half_paid_run_finishes_under_this_release(out):
    calls = []
    replay(released_as("0.2.0", calls), 0.6, out=out)

    report = replay(released_as(__version__, calls), 2, out=out)

    assert (report.status, len(calls)) == ("complete", 12)
    assert report.manifest.library_version == "0.2.0"


@pytest.mark.parametrize("out", [None, "run"])
def test_a_run_is_refused_across_a_change_of_method(out, changed_method):
    calls = []
    replay(released_as("0.2.0", calls), 0.6, out=out)

    with pytest.raises(dfah.ConfigurationError) as refusal:
        replay(released_as(__version__, calls), 2, out=out)

    assert f"release {__version__} changed the way in which adapter agents" in str(refusal.value)
    assert "finish it with 0.2.0" in str(refusal.value) and len(calls) == 6


@pytest.mark.parametrize("out", [None, "run"])
def test_a_run_is_not_paid_for_again_because_a_build_now_covers_files(out, monkeypatch):
    wider = msgspec.structs.replace(agent_kinds.ADAPTER, covers_files_since=__version__)
    monkeypatch.setitem(agent_kinds.KINDS, None, wider)
    calls = []
    replay(released_as("0.2.0", calls, implementation_hash="a" * 64), 0.6, out=out)

    with pytest.raises(dfah.ConfigurationError, match=r"read files.*finish it with 0\.2\.0"):
        replay(released_as(__version__, calls, implementation_hash="b" * 64), 2, out=out)

    report = replay(released_as(__version__, calls, implementation_hash="a" * 64), 2, out=out)
    assert (report.status, len(calls)) == ("complete", 12)


def test_a_finished_run_is_played_afresh_after_a_change_of_method(changed_method):
    calls = []
    replay(released_as("0.2.0", calls), 2)

    report = replay(released_as(__version__, calls), 2)

    assert (report.manifest.library_version, len(calls)) == (__version__, 24)


@pytest.mark.parametrize("version", ["0.1.3", "999.0.0", "nightly"])
def test_a_version_that_is_not_an_earlier_release_is_a_build_of_its_own(version):
    assert route_of(released_as(version, []).manifest) != route_of(
        released_as("0.2.0", []).manifest
    )


async def test_a_submitted_run_says_that_its_workers_measure_otherwise(changed_method):
    old, new = (released_as(version, []).manifest for version in ("0.2.0", __version__))
    queue, workers = MemoryQueue(), LiveWorkers()
    await workers.follow(queue)
    offer = Offer(route_of(new), build_of(new), ())
    await queue.broadcast(Topic.WORKERS, messages.encode(Heartbeat("w", 1, (offer,))))

    obstacle = workers.obstacle("run", old)

    assert obstacle.reason is WaitReason.OTHER_BUILD and "finish it with 0.2.0" in obstacle.text
    assert workers.obstacle("run", new) is None
