"""Runs the preflight behind `check_agent` and `dfah check-agent`."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from tempfile import TemporaryDirectory
from typing import Any

from dfah._runtime.loading import require_agent, suite_for
from dfah._runtime.loops import run_blocking
from dfah.replay import Replay
from dfah.report._reading import read_report
from dfah_coordinator.gates.conformance import Expectations, judge
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.runs.freeze import select_cases
from dfah_protocol.errors import ConfigurationError, DFAHError
from dfah_protocol.money import cost_micros, to_usd
from dfah_protocol.records.conformance import ConformanceCheck, ConformanceReport
from dfah_protocol.records.states import ConformanceStatus
from dfah_protocol.records.suite import Suite
from dfah_protocol.redaction import mask
from dfah_worker.agents import Agent

_REPLAYS = 2
_SEED = 19


def run_preflight(
    candidate: Agent,
    *,
    suite: Suite | str | os.PathLike[str] | None,
    max_cases: int,
    expected_tools: Mapping[str, Iterable[str]] | None,
    out: str | os.PathLike[str] | None,
    announce: Callable[[ConformanceReport], None] = lambda planned: None,
    **limits: float | None,
) -> ConformanceReport:
    """`announce` gets the report without its checks, before the agent is first called."""
    if max_cases < 1:
        raise ValueError(f"max_cases must be at least 1, got {max_cases}")
    try:
        loaded = suite_for(require_agent(candidate), suite)
    except (DFAHError, ValueError) as error:
        announce(ConformanceReport(checks=()))
        return ConformanceReport(checks=(_failed("suite_load", error),))
    _require_same_tools(candidate, loaded)
    rate = min(1.0, max_cases / len(loaded.cases))
    selected = tuple(case.effective_case_id for case in select_cases(loaded, rate, _SEED))
    expected = {} if expected_tools is None else _expectations(expected_tools, selected, loaded)
    planned = _planned(selected, limits["estimated_max_episode_cost_usd"])
    announce(planned)
    with TemporaryDirectory(prefix="dfah-") if out is None else nullcontext(out) as folder:
        checks = _checks(
            candidate, loaded, expected, out=os.path.abspath(folder), sample_rate=rate, **limits
        )
    return planned.model_copy(update={"checks": checks})


def _checks(
    candidate: Agent, suite: Suite, expected: Expectations, **settings: Any
) -> list[ConformanceCheck]:
    detail = f"{suite.suite_id}@{suite.suite_version} has {len(suite.cases)} case(s)"
    loaded = ConformanceCheck(name="suite_load", status=ConformanceStatus.PASS, detail=detail)
    try:
        replay = Replay(suite=suite, replays=_REPLAYS, seed=_SEED, **settings)
        return [loaded, *run_blocking(_run_twice(replay, candidate, expected), keep_loop=True)]
    except (DFAHError, OSError) as error:
        return [loaded, _failed("execution", error)]


def _failed(name: str, error: Exception) -> ConformanceCheck:
    detail = mask(f"{type(error).__name__}: {error}")
    return ConformanceCheck(name=name, status=ConformanceStatus.FAIL, detail=detail)


def _require_same_tools(candidate: Agent, suite: Suite) -> None:
    tools = getattr(candidate, "tools", None)
    if tools is not None and tools.schema_hash != suite.tool_schema_hash:
        raise ConfigurationError(
            f"the suite {suite.suite_id!r} declares other tools than the agent's registry holds"
        )


def _expectations(
    given: Mapping[str, Iterable[str]], selected: tuple[str, ...], suite: Suite
) -> Expectations:
    if not given:
        raise ConfigurationError("expected_tools names no case; name one, or leave it out")
    declared = [tool.name for tool in suite.tools]
    expected = {
        case_id: {tools} if isinstance(tools, str) else set(tools)
        for case_id, tools in given.items()
    }
    for case_id, tools in expected.items():
        if case_id not in selected:
            raise ConfigurationError(
                f"tools are expected of {case_id!r}, which is not a selected case; "
                f"choose from {', '.join(selected)}, or raise --max-cases"
            )
        if not tools:
            raise ConfigurationError(f"name at least one tool that is expected of {case_id!r}")
        for unknown in sorted(tools.difference(declared)):
            raise ConfigurationError(
                f"{unknown!r} is expected of {case_id!r}, but the suite declares "
                f"{', '.join(declared) or 'no tools'}"
            )
    return expected


async def _run_twice(
    replay: Replay, candidate: Agent, expected: Expectations
) -> list[ConformanceCheck]:
    async def groups_after_run() -> list[Group]:
        groups: list[Group] = []
        report = await replay.arun(candidate)
        await read_report(replay.output_path(report.manifest), [groups.append])
        return groups

    first, again = await groups_after_run(), await groups_after_run()
    return judge(first, again, expected, declares_tools=bool(replay.suite.tools))


def _planned(selected: tuple[str, ...], episode_cost_usd: float | None) -> ConformanceReport:
    episodes, ceiling = len(selected) * _REPLAYS, None
    if episode_cost_usd is not None and 0 <= episode_cost_usd < float("inf"):
        ceiling = to_usd(episodes * cost_micros(episode_cost_usd))
    return ConformanceReport(
        checks=(),
        cases_selected=len(selected),
        episodes_planned=episodes,
        estimated_cost_ceiling_usd=ceiling,
        selected_case_ids=selected,
    )
