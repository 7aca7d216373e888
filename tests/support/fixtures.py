"""Fixtures that several folders use."""

import tarfile

import pytest

from support import tabled
from support.processes import DATA
from support.runs import replay
from support.scripted import answer, make_agent


async def wavers(case, context):
    """Of four cases, one is stable, one changes an argument, one its tools and one its decision."""
    twist = case.case_id if context.replay_index else None
    await context.tools.call("screen" if twist == "c0002" else "lookup", odd=twist == "c0001")
    return answer(case, context, "no" if twist == "c0003" else "yes", cost_usd=0.25)


@pytest.fixture
def wavering_agent():
    return make_agent(wavers, cases=4)


@pytest.fixture
def run(wavering_agent, tmp_path):
    replay(wavering_agent, tmp_path / "run", replays=2)
    return tmp_path / "run"


@pytest.fixture
def policy_file(tmp_path):
    def write(text):
        (tmp_path / "policy.yaml").write_text(text)
        return tmp_path / "policy.yaml"

    return write


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `dfah` in this process."""
    monkeypatch.chdir(tmp_path)
    return tabled.command


@pytest.fixture
def bench_runs(tmp_path):
    """Runs that dfah-bench 0.1.3 wrote for scripted agents, without their empty folders."""
    with tarfile.open(DATA / "bench_runs.tar.gz") as archive:
        archive.extractall(tmp_path / "bench", filter="data")
    return tmp_path / "bench"
