"""Runs the preflight behind `check_agent` and `dfah check-agent`."""

import asyncio
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from typing import Any

from dfah._loading.agents import find_suite
from dfah._loops import run_blocking
from dfah.replay import Replay
from dfah_coordinator.evidence.locations import read_report
from dfah_coordinator.evidence.warnings import small_sample
from dfah_coordinator.gates.conformance import (
    PREFLIGHT_REPLAYS,
    Expectations,
    checked_expectations,
    failed_check,
    judge,
    planned_preflight,
)
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.planning.plans import select_cases
from dfah_coordinator.planning.prepare import suite_as_replayed
from dfah_protocol.agent_kinds import Abilities
from dfah_protocol.errors import ConfigurationError, DFAHError
from dfah_protocol.records.conformance import ConformanceCheck, ConformanceReport
from dfah_protocol.records.suite import Suite
from dfah_protocol.states import ConformanceStatus
from dfah_worker.agents.interface import Agent
from dfah_worker.agents.served import ServedAgent
from dfah_worker.tools.registry import ToolRegistry

_SEED = 19


def run_preflight(
    candidate: Agent,
    *,
    suite: Suite | str | os.PathLike[str] | None,
    max_cases: int,
    expected_tools: Mapping[str, Iterable[str]] | None,
    out: str | os.PathLike[str] | None,
    prices: str | None = None,
    announce: Callable[[ConformanceReport], None] = lambda planned: None,
    **limits: float | None,
) -> ConformanceReport:
    """`announce` gets the report without its checks, before the agent is first called."""
    if max_cases < 1:
        raise ValueError(f"max_cases must be at least 1, got {max_cases}")
    try:
        served = ServedAgent.of(candidate)
        loaded = suite_as_replayed(served.describe(), find_suite(served.agent, suite))
    except (DFAHError, ValueError) as error:
        announce(ConformanceReport(checks=()))
        return ConformanceReport(checks=(failed_check("suite_load", error),))
    _require_same_tools(served.tools, loaded)
    rate = min(1.0, max_cases / len(loaded.cases))
    selected = tuple(case.effective_case_id for case in select_cases(loaded, rate, _SEED))
    abilities = served.agent.abilities
    expected: Expectations = {}
    if expected_tools is not None:
        expected = checked_expectations(expected_tools, selected, loaded, abilities)
    planned = planned_preflight(selected, limits["estimated_max_episode_cost_usd"])
    announce(planned)
    with TemporaryDirectory(prefix="dfah-") if out is None else nullcontext(out) as folder:
        settings = {"out": os.path.abspath(folder), "sample_rate": rate, "prices": prices}
        checks, warnings = _checks(candidate, abilities, loaded, expected, **settings, **limits)
    report = planned.model_copy(update={"checks": checks})
    report.__dict__["_warnings"] = warnings
    return report


def _checks(
    candidate: Agent, abilities: Abilities, suite: Suite, expected: Expectations, **settings: Any
) -> tuple[list[ConformanceCheck], list[str]]:
    detail = f"{suite.suite_id}@{suite.suite_version} has {len(suite.cases)} case(s)"
    loaded = ConformanceCheck(name="suite_load", status=ConformanceStatus.PASS, detail=detail)
    try:
        replay = Replay(suite=suite, replays=PREFLIGHT_REPLAYS, seed=_SEED, **settings)
        playing = _run_twice(replay, candidate, abilities, expected)
        checks, warnings = run_blocking(playing, keep_loop=True)
    except (DFAHError, OSError) as error:
        return [loaded, failed_check("execution", error)], []
    return [loaded, *checks], warnings


def _require_same_tools(tools: ToolRegistry | None, suite: Suite) -> None:
    if tools is not None and tools.schema_hash != suite.tool_schema_hash:
        raise ConfigurationError(
            f"the suite {suite.suite_id!r} declares other tools than the agent's registry holds"
        )


async def _run_twice(
    replay: Replay, candidate: Agent, abilities: Abilities, expected: Expectations
) -> tuple[list[ConformanceCheck], list[str]]:
    async def run_once() -> tuple[list[Group], list[str]]:
        # Not `arun`, which would log that the second run played nothing. That is its purpose.
        if (played := await replay._play(candidate, asyncio.Event())) is None:
            raise asyncio.CancelledError
        groups: list[Group] = []
        # A preflight is a small sample on purpose.
        intended = set(small_sample(await read_report(played.folder, [groups.append])))
        return groups, [each for each in played.report.warnings if each not in intended]

    (first, warnings), (again, _) = await run_once(), await run_once()
    checks = judge(first, again, expected, abilities, declares_tools=bool(replay.suite.tools))
    return checks, warnings
