"""A small, bounded run that checks an agent's integration before a real run is paid for."""

import os
from collections.abc import Iterable, Mapping

from dfah._preflight import run_preflight
from dfah_protocol.log import log
from dfah_protocol.records.conformance import ConformanceCheck, ConformanceReport
from dfah_protocol.records.suite import Suite
from dfah_worker.agents.interface import Agent

__all__ = ["ConformanceCheck", "ConformanceReport", "check_agent"]


def check_agent(
    candidate: Agent,
    *,
    suite: Suite | str | os.PathLike[str] | None = None,
    max_cases: int = 2,
    expected_tools: Mapping[str, Iterable[str]] | None = None,
    budget_usd: float | None = None,
    estimated_max_episode_cost_usd: float | None = None,
    episode_timeout_s: float | None = None,
    out: str | os.PathLike[str] | None = None,
    raise_on_error: bool = False,
) -> ConformanceReport:
    """Replay up to `max_cases` cases twice each, and check what was captured.

    `expected_tools` maps a selected case to the tools that each of its replays must call.
    """
    report = run_preflight(
        candidate,
        suite=suite,
        max_cases=max_cases,
        expected_tools=expected_tools,
        out=out,
        budget_usd=budget_usd,
        estimated_max_episode_cost_usd=estimated_max_episode_cost_usd,
        episode_timeout_s=episode_timeout_s,
    )
    for warning in report.warnings:
        log.warning("report_warning", warning=warning)
    if raise_on_error:
        report.raise_for_failures()
    return report
