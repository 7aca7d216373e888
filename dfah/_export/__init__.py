"""Exports a run as tables or to Every Eval Ever. The writers are imported only when used."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dfah._export.layout import DEFAULT_SCHEMA, RELATIONSHIPS, TABLE_NAMES, VALIDATOR_RELEASES
from dfah._export.result import EveryEvalEverExportResult
from dfah._loops import run_blocking
from dfah_protocol.errors import ConfigurationError

__all__ = [
    "EveryEvalEverExportResult",
    "export_every_eval_ever",
    "read_rows",
    "validate_every_eval_ever",
]


def read_rows(run: str | os.PathLike[str], table: str) -> Iterator[dict[str, Any]]:
    """The rows of a run's `cases`, `episodes`, `calls` or `scores`. What is not known is None.

    `pandas.DataFrame(dfah.read_rows(run, "episodes"))` makes a data frame of them.
    """
    from dfah._export.tables import iterate_rows
    from dfah_coordinator.evidence.locations import read_report

    _require_one_of("table", table, TABLE_NAMES)
    return iterate_rows(run_blocking(read_report(run)), table)


def export_every_eval_ever(
    run_path: str | os.PathLike[str],
    out: str | os.PathLike[str] | None,
    *,
    source_organization_name: str = "unspecified",
    evaluator_relationship: str = "other",
    include_instances: bool = True,
    validate: bool = False,
    schema_version: str = DEFAULT_SCHEMA,
) -> EveryEvalEverExportResult:
    """Write a run's measures into the folder `out`, with no prompt, argument or result.

    Nothing is uploaded. ArtifactError unless the run verifies and has an eligible group.
    """
    from dfah._export.validation import find_validator
    from dfah._export.writing import write_export

    _require_one_of("evaluator_relationship", evaluator_relationship, RELATIONSHIPS)
    _require_one_of("schema_version", schema_version, tuple(VALIDATOR_RELEASES))
    if not source_organization_name.strip():
        raise ConfigurationError("source_organization_name is empty; give one, or leave it out")
    if out is not None and "://" in os.fspath(out):
        raise ConfigurationError(f"an export is written on this machine; give a folder, not {out}")
    if validate:
        find_validator(schema_version)
    result = run_blocking(
        write_export(
            run_path,
            out,
            schema=schema_version,
            organization=source_organization_name.strip(),
            relationship=evaluator_relationship,
            include_instances=include_instances,
        )
    )
    if validate:
        validate_every_eval_ever(result.aggregate_path, result.instances_path)
    return replace(result, officially_validated=validate)


def validate_every_eval_ever(
    aggregate_path: str | os.PathLike[str], instances_path: str | os.PathLike[str] | None = None
) -> None:
    """ArtifactError unless the files pass the every-eval-ever validator of their schema."""
    from dfah._export.validation import validate_export

    validate_export(Path(aggregate_path), None if instances_path is None else Path(instances_path))


def _require_one_of(name: str, value: str, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise ConfigurationError(f"{name} cannot be {value!r}; use one of {', '.join(allowed)}")
