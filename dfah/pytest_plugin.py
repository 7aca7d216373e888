"""Gates a test run on a stored report.

pytest imports this wherever the package is installed, so the rest of it loads only on demand.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

import dfah

if TYPE_CHECKING:
    from dfah import GatePolicy, GateResult, Report

_REPORT = pytest.StashKey["Report"]()
_POLICY_WARNINGS = pytest.StashKey[list[str]]()
_POLICY = pytest.StashKey["GatePolicy"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dfah", "replay agreement")
    group.addoption("--dfah-report", metavar="RUN", help="The run that the dfah fixtures read.")
    group.addoption(
        "--dfah-policy", metavar="FILE", help="Hold that run to this policy before collection."
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "dfah: asserts on a replay report")


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    run, path = config.getoption("dfah_report"), config.getoption("dfah_policy")
    if run is None:
        if path is not None:
            raise pytest.UsageError("--dfah-policy requires --dfah-report")
        return
    # Read now, since a test may change the working directory.
    try:
        if path is not None:
            config.stash[_POLICY] = dfah.GatePolicy.load(path)
        config.stash[_REPORT] = dfah.Report.from_json(run)
    except (dfah.DFAHError, OSError, ValueError) as error:
        raise pytest.UsageError(f"DFAH: {error}") from None
    if path is not None:
        _enforce(config)


def _evaluate(config: pytest.Config, policy: "GatePolicy") -> "GateResult":
    result = dfah.Gate(policy).evaluate(config.stash[_REPORT])
    config.stash.setdefault(_POLICY_WARNINGS, []).extend(result.warnings)
    return result


def _warnings(config: pytest.Config) -> list[str]:
    of_policies = dict.fromkeys(config.stash.get(_POLICY_WARNINGS, []))
    return [*config.stash[_REPORT].warnings, *of_policies]


def _enforce(config: pytest.Config) -> None:
    try:
        _evaluate(config, config.stash[_POLICY]).raise_for_failures()
    except dfah.GateViolationError as error:
        pytest.exit(str(error), returncode=pytest.ExitCode.TESTS_FAILED)
    if terminal := config.pluginmanager.get_plugin("terminalreporter"):
        count = len(_warnings(config))
        doubts = f", with {count} warning(s)" if count else ""
        terminal.write_line(f"DFAH policy passed (verified report){doubts}")


def pytest_terminal_summary(
    terminalreporter: "pytest.TerminalReporter", config: pytest.Config
) -> None:
    """pytest hides what a passing test prints, and so would hide the warnings of its gate."""
    if _REPORT in config.stash and (warnings := _warnings(config)):
        from dfah.cli._output import printable

        terminalreporter.section("dfah warnings", yellow=True)
        for warning in warnings:
            terminalreporter.write_line(f"Warning: {printable(warning)}")


@pytest.fixture(scope="session")
def dfah_report(pytestconfig: pytest.Config) -> "Report":
    """The verified report that --dfah-report names. Without that option, the test is skipped."""
    if _REPORT not in pytestconfig.stash:
        pytest.skip("give --dfah-report to run this test")
    return pytestconfig.stash[_REPORT]


@pytest.fixture(scope="session")
def dfah_gate(pytestconfig: pytest.Config, dfah_report: "Report") -> Callable[..., "GateResult"]:
    """Evaluates a policy on the report: the one given, that of --dfah-policy, or the default."""

    def evaluate(policy: "GatePolicy | None" = None) -> "GateResult":
        chosen = policy or pytestconfig.stash.get(_POLICY, dfah.GatePolicy())
        return _evaluate(pytestconfig, chosen)

    return evaluate
