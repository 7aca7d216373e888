"""Replays a suite on this machine, from Python."""

import asyncio
import inspect
import os
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from dfah._loading.runs import load_design, load_settings
from dfah._loading.scorers import reference_of
from dfah._loops import run_until_stopped
from dfah._runtime.local import expanded, folder_for, run_locally
from dfah.report import Report
from dfah.report._record import public_report
from dfah.report._warnings import log_policy_warnings, log_warnings
from dfah.suite import Suite
from dfah_coordinator.evidence.reading import read_run
from dfah_coordinator.gates.records import AppliedGate, apply_own_policy
from dfah_coordinator.planning.prepare import prepare_run
from dfah_coordinator.planning.settings import controls_for
from dfah_protocol.options import OPTIONS, ReplayKeywords, Scope, make_options, option_names
from dfah_protocol.records import suite as records
from dfah_protocol.records.gate import GatePolicy, GateResult
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.states import ReplayMode
from dfah_storage.directory import DirectoryStore
from dfah_worker.agents.interface import Agent
from dfah_worker.agents.served import ServedAgent
from dfah_worker.tools.registry import ToolRegistry

__all__ = ["Replay"]


# The run options that Replay takes under their own names.
_OPTIONS = [
    name
    for name in (
        *option_names(Scope.DESIGN, Scope.LIMIT),
        "mode",
        "stop_early",
        "out",
        "fresh",
        "recover_stale_lease",
    )
    if name != "max_episode_cost_usd"
]


class _Played(NamedTuple):
    report: Report
    gate: AppliedGate | None
    # The run's folder, as it was given.
    folder: str


def _plain(name: str, value: Any) -> Any:
    """An argument as it would stand in a spec."""
    if name == "scorers" and not isinstance(value, str):
        return list(map(reference_of, value))
    if name == "mode":
        return ReplayMode(value)
    return os.fspath(value) if name in ("out", "prices") and value is not None else value


def _attribute(option: str) -> Any:
    return property(attrgetter(f"_options.{option}"))


class Replay:
    """Replays each case of a suite several times. Running it again with the same `out` resumes.

    It takes the design and limit options of `dfah run` as keywords. With `fresh=True` it plays
    the run again, and keeps the earlier one. The report's warnings go to the log.
    A `gate` is evaluated and recorded after each run. In blocking mode, a failure raises
    GateViolationError once the run is stored.
    """

    # The attributes that dfah-bench's Replay has.
    replays = _attribute("replays")
    seed = _attribute("seed")
    sample_rate = _attribute("sample_rate")
    mode = _attribute("mode")
    budget_usd = _attribute("budget_usd")
    estimated_max_episode_cost_usd = _attribute("max_episode_cost_usd")
    otel = property(lambda self: bool(self._options.otel))
    capture_tool_arguments = _attribute("capture_tool_arguments")
    recover_stale_lease = _attribute("recover_stale_lease")
    episode_timeout_s = _attribute("episode_timeout_s")
    concurrency = _attribute("concurrency")

    def __init__(
        self,
        *,
        suite: records.Suite | str | os.PathLike[str],
        concurrency: int = 1,
        estimated_max_episode_cost_usd: float | None = None,
        gate: GatePolicy | None = None,
        otel: bool = False,
        tools: ToolRegistry | None = None,
        **options: Unpack[ReplayKeywords],
    ) -> None:
        for name in sorted(options.keys() - set(_OPTIONS)):
            raise TypeError(f"Replay.__init__() got an unexpected keyword argument {name!r}")
        self.suite = suite if isinstance(suite, records.Suite) else Suite.load(os.fspath(suite))
        self.tools = tools
        self.last_gate_result: GateResult | None = None
        self._options = make_options(
            {
                **{name: _plain(name, value) for name, value in options.items()},
                "concurrency": concurrency,
                "max_episode_cost_usd": estimated_max_episode_cost_usd,
                "otel": otel or None,  # Unless asked for, the OTEL_* variables decide.
            }
        )
        self._gate = None if gate is None else GatePolicy.model_validate(gate)
        self._controls = controls_for(self._options, self._gate)

    @property
    def gate_policy(self) -> GatePolicy | None:
        return self._gate

    @property
    def out(self) -> Path | None:
        return None if self._options.out is None else Path(self._options.out)

    def output_path(self, manifest: Manifest) -> Path:
        return folder_for(self._options, manifest, load_design(self._options, self.suite))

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
        self.last_gate_result = None
        if (played := await self._play(agent, stop)) is None:
            return None
        report, applied, named = played
        log_warnings(report)
        if applied is not None:
            self.last_gate_result = applied.record.result
            log_policy_warnings(report, applied.record.result)
            applied.enforce(named)
        return report

    async def _play(self, agent: Agent, stop: asyncio.Event) -> _Played | None:
        served = ServedAgent.of(agent, tools=self.tools)
        settings = load_settings(self._options, self._controls, self.suite)
        prepared = prepare_run(served.describe(), self.suite, settings)
        named = folder_for(self._options, prepared.plan.manifest, prepared.plan.design)
        folder = expanded(named).absolute()  # The agent may change the working directory.
        if (sealed := await run_locally(prepared, served, self._options, stop)) is None:
            return None
        run = DirectoryStore(folder)
        reading = await read_run(run, known=sealed.tally)
        applied = await apply_own_policy(run, reading)
        return _Played(public_report(reading, str(folder), sealed.reuse), applied, str(named))


def _show_options_in_signature() -> None:
    signature, keyword = inspect.signature(Replay.__init__), inspect.Parameter.KEYWORD_ONLY
    # None stands for an option's default, and is what this one has always shown.
    defaults = {name: OPTIONS[name].default for name in _OPTIONS} | {"max_tool_calls": None}
    named = list(signature.parameters.values())[:-1]
    types = ReplayKeywords.__annotations__
    named += [
        inspect.Parameter(name, keyword, default=value, annotation=types.get(name, Any))
        for name, value in defaults.items()
    ]
    Replay.__init__.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]


_show_options_in_signature()
