"""Numbers and names that nothing can hold get one line, and never a traceback."""

import json

import pytest
from click.testing import CliRunner

import dfah
from dfah.cli import cli
from support.runs import outcomes_of
from support.scripted import answer, make_agent

TOY = ["--agent", "dfah.demo:toy_agent"]


def refusal(*words):
    result = CliRunner().invoke(cli, list(map(str, words)))
    assert isinstance(result.exception, SystemExit) and result.exit_code
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize("number", ["7" * 5000, "0x" + "f" * 4000, "0" * 5000], ids=lambda n: n[:3])
def test_a_yaml_number_with_thousands_of_digits(tmp_path, number):
    (tmp_path / "spec.yaml").write_text(f"agent: dfah.demo:toy_agent\nreplays: {number}\n")

    assert "spec.yaml, line 2: cannot read" in refusal("plan", tmp_path / "spec.yaml")


def test_a_name_that_is_not_utf8(tmp_path):
    assert "UTF-8" in refusal("run", *TOY, "--out", tmp_path / "caf\udce9")


def test_a_file_whose_name_is_not_utf8_can_still_be_named_in_the_output(tmp_path):
    words = ["plan", *TOY, "-o", str(tmp_path / "caf\udce9")]

    assert "caf\\xe9" in CliRunner().invoke(cli, words).stdout
    assert json.loads(CliRunner().invoke(cli, [*words, "--json"]).stdout)["plan"] == words[-1]


@pytest.mark.parametrize("flag", ["--grace-s", "--nats-wait-s", "--nats-ack-wait-s"])
def test_a_duration_that_is_no_number(flag):
    assert "nan is out of range" in refusal("coordinator", flag, "nan")


def test_a_cost_that_no_sum_can_hold_fails_its_episode_and_not_the_run(tmp_path, capsys):
    agent = make_agent(lambda case, context: answer(case, context, cost_usd=1e308), cases=1)

    dfah.Replay(suite=agent.suite, out=tmp_path).run(agent)

    assert {outcome.status for outcome in outcomes_of(tmp_path)} == {"contract_error"}
    assert "1e+308" in capsys.readouterr().err


def test_a_path_in_the_home_of_no_user():
    assert "unknown user" in refusal("plan", *TOY, "--prices", "~no-such-user/prices.yaml")
