"""The public client."""

import asyncio
import os
from datetime import date, datetime
from pathlib import Path
from typing import Any

import msgspec

from dfah._loading.runs import load_fleet_run
from dfah._loops import run_blocking
from dfah._operating.interface import RESUME_OPTIONS, Operator, RunFilter
from dfah._operating.problems import TOKEN_VARIABLE
from dfah._operating.store import StoreOperator
from dfah._serving.secret_files import checked_token, read_token
from dfah.report import Report
from dfah.report._warnings import log_policy_warnings, log_warnings
from dfah_coordinator.runs.service import RunService
from dfah_coordinator.runs.status import Status
from dfah_protocol.errors import ConfigurationError, DFAHError
from dfah_protocol.formats.journal import Stop
from dfah_protocol.log import log
from dfah_protocol.options import Scope, option_names
from dfah_storage.locations import open_store

_Path = str | os.PathLike[str]
_OF_A_PLAN = option_names(Scope.SUBJECT, Scope.DESIGN, Scope.LIMIT, Scope.GATE, Scope.TELEMETRY)


def _checked(method: str, options: dict[str, Any], known: list[str]) -> dict[str, Any]:
    for name in sorted(options.keys() - set(known)):
        raise TypeError(f"Client.{method}() got an unexpected keyword argument {name!r}")
    return {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}


class Client:
    """Operates a fleet's runs through a console, given its URL, or in a store, given its location.

    A `run` is what `submit` returned, or a name. The token defaults to DFAH_CONSOLE_TOKEN.
    """

    def __init__(self, url: _Path, *, token: str | None = None) -> None:
        self._operator: Operator
        if (url := os.fspath(url)).lower().startswith(("http://", "https://")):
            from dfah._operating.server import ServerOperator  # aiohttp is slow to import.

            if token is None:
                token = read_token(None, TOKEN_VARIABLE)
            self._operator = ServerOperator(url, token and checked_token(token.strip(), "token"))
        else:
            self._operator = StoreOperator(open_store(url), RunService())

    def _locate(self, run: str) -> str:
        return run_blocking(self._operator.locate(run))

    def submit(
        self,
        file: _Path | None = None,
        *,
        name: str | None = None,
        fresh: bool = False,
        **options: Any,
    ) -> str:
        """Hand a frozen plan or a run spec to the fleet. `options` are the keys of a spec."""
        options = _checked("submit", options, _OF_A_PLAN)
        prepared, fresh_in_spec = load_fleet_run(None if file is None else Path(file), options)
        answer = run_blocking(self._operator.submit(prepared, name, fresh=fresh or fresh_in_spec))
        if answer.warning:
            log.warning("run_reused", run=answer.run, warning=answer.warning)
        return answer.run

    def runs(
        self,
        *,
        agent: str = "",
        suite: str = "",
        state: str | None = None,
        verdict: str | None = None,
        since: date | None = None,
    ) -> list[Status]:
        """The oldest first, with the filters of `dfah runs`. Unreadable runs are logged."""
        if type(since) is date:
            since = datetime(since.year, since.month, since.day)
        given = {"agent": agent, "suite": suite, "state": state, "verdict": verdict, "since": since}
        try:
            wanted = msgspec.convert(given, RunFilter)
        except msgspec.ValidationError as error:
            raise ConfigurationError(f"cannot list the runs: {error}") from None
        listing = run_blocking(self._operator.runs(wanted))
        for warning in listing.warnings:
            log.warning("run_unreadable", cause=warning)
        return list(listing.runs)

    def status(self, run: str) -> Status:
        return run_blocking(self._operator.status(self._locate(run)))

    def report(self, run: str) -> Report:
        """Regenerated from the evidence. That of an unfinished run is partial."""
        return run_blocking(self._operator.result(self._locate(run))).report

    def wait(self, run: str, *, timeout_s: float | None = None) -> Report:
        """The report, once the run is sealed. It raises if a blocking policy failed, or if the run
        was halted. A TimeoutError ends only the wait.
        """
        run, seen = self._locate(run), dict[str, Status]()
        waiting = self._operator.final_result(run, lambda status: seen.update(last=status))
        try:
            result = run_blocking(asyncio.wait_for(waiting, timeout_s))
        except TimeoutError:
            waits = seen["last"].waiting_for if seen else None
            cause = f", and waits for {waits}" if waits else ""
            raise TimeoutError(f"{run} has not ended after {timeout_s:g} s{cause}") from None
        log_warnings(result.report)
        if (verdict := result.verdict) is not None:
            log_policy_warnings(result.report, verdict.record.result)
            verdict.enforce(self._operator.folder_of(run))
        if result.stop is Stop.HALTED:
            raise DFAHError(f"{run}: {result.report.partial_reason}; mend the cause, and resume it")
        return result.report

    def cancel(self, run: str) -> bool:
        """Stop a run for good. False if it had ended already."""
        return not run_blocking(self._operator.cancel(self._locate(run))).had_ended

    def resume(self, run: str, **limits: Any) -> bool:
        """Continue a run, with the limits of `dfah resume`. False if they leave nothing to do."""
        limits = _checked("resume", limits, RESUME_OPTIONS)
        return run_blocking(self._operator.resume(self._locate(run), limits)).resumed
