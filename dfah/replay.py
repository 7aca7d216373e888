"""Replays a suite on this machine, from Python."""

import asyncio
import os
from pathlib import Path

from dfah._runtime.loading import manifest_for, require_agent
from dfah._runtime.local import LocalRun, default_folder, run_locally
from dfah._runtime.loops import run_until_stopped
from dfah._runtime.spec import make_spec
from dfah.report import Report
from dfah.report._reading import read_report
from dfah.suite import Suite
from dfah_coordinator.runs.freeze import freeze
from dfah_protocol.records import suite as records
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.states import ReplayMode
from dfah_worker.agents import Agent
from dfah_worker.jobs import ServedAgent
from dfah_worker.tools import ToolRegistry

__all__ = ["Replay"]


class Replay:
    """Replays each case of a suite several times. Running it again with the same `out` resumes."""

    def __init__(
        self,
        *,
        suite: records.Suite | str | os.PathLike[str],
        replays: int = 3,
        seed: int = 42,
        out: str | os.PathLike[str] | None = None,
        concurrency: int = 1,
        sample_rate: float = 1.0,
        mode: ReplayMode | str = ReplayMode.SHADOW,
        budget_usd: float | None = None,
        estimated_max_episode_cost_usd: float | None = None,
        otel: bool = False,
        tools: ToolRegistry | None = None,
        capture_tool_arguments: bool = False,
        recover_stale_lease: bool = False,
        episode_timeout_s: float | None = None,
        refill: int = 0,
        max_rate: float | None = None,
    ) -> None:
        self.suite = suite if isinstance(suite, records.Suite) else Suite.load(os.fspath(suite))
        self._tools = tools
        self._spec = make_spec(
            {
                "replays": replays,
                "seed": seed,
                "out": None if out is None else os.fspath(out),
                "concurrency": concurrency,
                "sample_rate": sample_rate,
                "mode": mode,
                "budget_usd": budget_usd,
                "max_episode_cost_usd": estimated_max_episode_cost_usd,
                "otel": otel,
                "capture_tool_arguments": capture_tool_arguments,
                "recover_stale_lease": recover_stale_lease,
                "episode_timeout_s": episode_timeout_s,
                "refill": refill,
                "max_rate": max_rate,
            }
        )

    def output_path(self, manifest: Manifest) -> Path:
        out = self._spec.out
        return default_folder(manifest, self._spec.design()) if out is None else Path(out)

    def run(self, agent: Agent) -> Report:
        """Ctrl-C lets running episodes finish and be stored, and then raises KeyboardInterrupt."""
        if asyncio._get_running_loop() is not None:
            raise RuntimeError("an event loop is running; use `await replay.arun(agent)`")
        report = run_until_stopped(lambda stop: self._run(agent, stop))
        if report is None:
            raise KeyboardInterrupt
        return report

    async def arun(self, agent: Agent) -> Report:
        report = await self._run(agent, asyncio.Event())
        if report is None:
            raise asyncio.CancelledError
        return report

    async def _run(self, agent: Agent, stop: asyncio.Event) -> Report | None:
        spec = self._spec
        served = ServedAgent.of(require_agent(agent), tools=self._tools, suite=self.suite)
        plan = freeze(manifest_for(served, self.suite), self.suite, spec.design())
        folder = self.output_path(plan.manifest).absolute()
        local = LocalRun(spec, served, self.suite, plan, spec.controls(), folder)
        return (await read_report(folder)).report if await run_locally(local, stop) else None
