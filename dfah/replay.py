"""Replays a suite on this machine, from Python."""

import asyncio
import os
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from dfah._runtime.loading import manifest_for, require_agent, suite_for
from dfah._runtime.local import LocalRun, default_folder, run_locally
from dfah._runtime.loops import run_until_stopped
from dfah._runtime.planning import plan_for
from dfah._runtime.scorers import ScorerFunction, reference_of
from dfah._runtime.spec import make_spec
from dfah.report import Report
from dfah.report._reading import read_report
from dfah.suite import Suite
from dfah_coordinator.gates.records import apply_own_policy
from dfah_protocol.records import suite as records
from dfah_protocol.records.gate import GatePolicy, GateResult
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.states import ReplayMode
from dfah_storage.directory import DirectoryStore
from dfah_worker.agents import Agent
from dfah_worker.jobs import ServedAgent
from dfah_worker.tools import ToolRegistry

__all__ = ["Replay"]


def _setting(name: str) -> Any:
    return property(attrgetter(f"_spec.{name}"))


class Replay:
    """Replays each case of a suite several times. Running it again with the same `out` resumes.

    A `gate` is evaluated and recorded after each run. In blocking mode, a failure raises
    GateViolationError once the run is stored.
    """

    replays = _setting("replays")
    seed = _setting("seed")
    sample_rate = _setting("sample_rate")
    mode = _setting("mode")
    budget_usd = _setting("budget_usd")
    estimated_max_episode_cost_usd = _setting("max_episode_cost_usd")
    otel = property(lambda self: bool(self._spec.otel))
    capture_tool_arguments = _setting("capture_tool_arguments")
    recover_stale_lease = _setting("recover_stale_lease")
    episode_timeout_s = _setting("episode_timeout_s")
    concurrency = _setting("concurrency")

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
        gate: GatePolicy | None = None,
        otel: bool = False,
        tools: ToolRegistry | None = None,
        capture_tool_arguments: bool = False,
        recover_stale_lease: bool = False,
        episode_timeout_s: float | None = None,
        refill: int = 0,
        max_rate: float | None = None,
        ignore_arguments: Sequence[str] = (),
        tool_errors_as_steps: bool = False,
        max_tool_calls: int | None = None,
        prices: str | os.PathLike[str] | None = None,
        scorers: Sequence[str | ScorerFunction] = (),
        transcripts: bool = False,
    ) -> None:
        self.suite = suite if isinstance(suite, records.Suite) else Suite.load(os.fspath(suite))
        self.tools = tools
        self.last_gate_result: GateResult | None = None
        named_scorers = scorers if isinstance(scorers, str) else list(map(reference_of, scorers))
        self._spec = make_spec(
            {
                "replays": replays,
                "seed": seed,
                "out": None if out is None else os.fspath(out),
                "concurrency": concurrency,
                "sample_rate": sample_rate,
                "mode": ReplayMode(mode),
                "budget_usd": budget_usd,
                "max_episode_cost_usd": estimated_max_episode_cost_usd,
                "otel": otel or None,  # Unless asked for, the OTEL_* variables decide.
                "capture_tool_arguments": capture_tool_arguments,
                "recover_stale_lease": recover_stale_lease,
                "episode_timeout_s": episode_timeout_s,
                "refill": refill,
                "max_rate": max_rate,
                "ignore_arguments": ignore_arguments,
                "tool_errors_as_steps": tool_errors_as_steps,
                "max_tool_calls": max_tool_calls,
                "prices": None if prices is None else os.fspath(prices),
                "scorers": named_scorers,
                "transcripts": transcripts,
            }
        )
        self._gate = None if gate is None else GatePolicy.model_validate(gate)
        policy = None if self._gate is None else self._gate.model_dump(mode="json")
        self._controls = self._spec.controls(policy)

    @property
    def gate_policy(self) -> GatePolicy | None:
        return self._gate

    @property
    def out(self) -> Path | None:
        return None if self._spec.out is None else Path(self._spec.out)

    def output_path(self, manifest: Manifest) -> Path:
        return self.out or default_folder(manifest, self._spec.design())

    def run(self, agent: Agent) -> Report:
        """Ctrl-C lets running episodes finish and be stored, and then raises KeyboardInterrupt."""
        if asyncio._get_running_loop() is not None:
            raise RuntimeError("an event loop is running; use `await replay.arun(agent)`")
        report = run_until_stopped(lambda stop: self._run(agent, stop), keep_loop=True)
        if report is None:
            raise KeyboardInterrupt
        return report

    async def arun(self, agent: Agent) -> Report:
        report = await self._run(agent, asyncio.Event())
        if report is None:
            raise asyncio.CancelledError
        return report

    async def _run(self, agent: Agent, stop: asyncio.Event) -> Report | None:
        spec, self.last_gate_result = self._spec, None
        suite = suite_for(require_agent(agent), self.suite)
        served = ServedAgent.of(agent, tools=self.tools, suite=suite)
        plan = plan_for(spec, manifest_for(served, suite), suite)
        named = self.output_path(plan.manifest)
        folder = named.expanduser().absolute()  # The agent may change the working directory.
        if not await run_locally(LocalRun(spec, served, suite, plan, self._controls, folder), stop):
            return None
        report, reading = await read_report(folder)
        if verdict := await apply_own_policy(DirectoryStore(folder), reading):
            self.last_gate_result = verdict.record.result
            verdict.enforce(str(named))
        return report
