import pytest
from click.testing import CliRunner

from dfah.cli import cli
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

    def invoke(*arguments, expect=0):
        done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == expect, done.output
        return done

    return invoke
