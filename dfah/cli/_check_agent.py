"""`dfah check-agent`."""

from collections import defaultdict
from typing import Any

import click

from dfah._loading.agents import load_agent
from dfah._preflight import run_preflight
from dfah.cli._options import json_option
from dfah.cli._output import print_json, say, warn
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records.conformance import ConformanceReport


def _expected_tools(options: tuple[str, ...]) -> dict[str, list[str]] | None:
    expected: defaultdict[str, list[str]] = defaultdict(list)
    for option in options:
        case_id, _, tools = option.rpartition("=")
        if not case_id.strip():
            raise ConfigurationError(f"--expect-tools takes CASE=tool[,tool], not {option!r}")
        expected[case_id.strip()] += filter(None, map(str.strip, tools.split(",")))
    return expected or None


def _announce(planned: ConformanceReport) -> None:
    say(
        f"planned calls: at most {planned.episodes_planned} across {planned.cases_selected} case(s)"
    )
    say(f"selected cases: {', '.join(planned.selected_case_ids) or 'none'}")


@click.command("check-agent")
@click.option("--agent", required=True, metavar="MODULE:NAME|FILE", help="The agent to check.")
@click.option("--suite", metavar="FILE|NAME", help="The suite.  [default: the agent's own]")
@click.option(
    "--max-cases", type=click.IntRange(min=1), default=2, show_default=True, help="Cases to replay."
)
@click.option(
    "--expect-tools",
    multiple=True,
    metavar="CASE=TOOL,...",
    help="Tools that each replay of a selected case must call. May be repeated.",
)
@click.option("--budget-usd", type=click.FloatRange(min=0), help="Cap on the whole check.")
@click.option(
    "--max-episode-cost-usd",
    "estimated_max_episode_cost_usd",
    type=click.FloatRange(min=0),
    help="What is reserved for each episode.",
)
@click.option("--prices", metavar="FILE", help="Your own table of model prices.")
@click.option(
    "--episode-timeout-s",
    type=click.FloatRange(min=0, min_open=True),
    help="Time limit of an episode.",
)
@click.option("--out", metavar="DIR", help="Keep the run here.  [default: it is not kept]")
@json_option
def check_agent_command(
    *, agent: str, expect_tools: tuple[str, ...], as_json: bool, **settings: Any
) -> None:
    """Replay a few cases twice each, and check that the agent can be measured."""
    expected = _expected_tools(expect_tools)
    report = run_preflight(
        load_agent(agent), expected_tools=expected, announce=_announce, **settings
    )
    if as_json:
        print_json(report.model_dump() | {"passed": report.passed, "warnings": report.warnings})
    else:
        for check in report.checks:
            say(f"{check.status.upper()} {check.name}: {check.detail}")
    for warning in report.warnings:
        warn(warning)
    if not report.passed:
        raise click.exceptions.Exit(1)
