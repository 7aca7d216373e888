"""Suites: from a file, or built in."""

import os
from functools import cache
from pathlib import Path
from typing import Self

from msgspec.structs import asdict

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records import suite as records
from dfah_protocol.records.suite import Case

__all__ = ["Suite", "list_suites"]


class Suite(records.Suite, frozen=True, kw_only=True):
    """The cases to replay, the decisions allowed and the tools on offer."""

    @classmethod
    def load(cls, source: str | os.PathLike[str] | records.Suite) -> Self:
        """A YAML or JSON suite file, or the built-in suite of this name."""
        if isinstance(source, records.Suite):
            return source if isinstance(source, cls) else cls(**asdict(source))
        path = Path(os.path.expanduser(source))
        built_in = {suite.suite_id: suite for suite in list_suites()}
        if os.fspath(source) in built_in and not path.is_file():
            return cls.load(built_in[os.fspath(source)])
        if not os.path.exists(path):
            raise ConfigurationError(
                f"unknown suite {os.fspath(source)!r}: there is no such file, "
                f"and the built-in suites are {', '.join(built_in)}"
            )
        from dfah._files.cases import read_suite

        return read_suite(path, cls)


@cache
def list_suites() -> tuple[Suite, ...]:
    """The built-in suites. Their cases are made up, and serve only to try an integration."""
    alerts = {
        "SYN-TXN-001": {"alert_type": "sanctions_name_match", "risk_tier": "high"},
        "SYN-TXN-002": {"alert_type": "duplicate_low_value", "risk_tier": "low"},
    }
    amounts = {"CONF-001": {"value": 7, "limit": 10}, "CONF-002": {"value": 12, "limit": 10}}
    return (
        Suite(
            suite_id="compliance-v1",
            suite_version="1.0.0",
            decisions=("escalate", "dismiss", "investigate"),
            cases=tuple(Case(case_id=key, input=alerts[key], task="compliance") for key in alerts),
            description="Two made-up alerts, for trying out an agent's wiring.",
        ),
        Suite(
            suite_id="conformance-v1",
            suite_version="1.0.0",
            decisions=("pass", "review", "reject"),
            cases=tuple(
                Case(case_id=key, input=amounts[key], task="conformance") for key in amounts
            ),
            description="A value under its limit and one over it, for check-agent.",
        ),
    )
