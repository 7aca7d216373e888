"""Checks an export: what its validator leaves unchecked, and then with that validator."""

import json
import shutil
import subprocess
import sys
from hashlib import sha256
from importlib import metadata
from pathlib import Path
from typing import Any

from dfah._export.layout import DEFAULT_SCHEMA, VALIDATOR_RELEASES, instance_schema
from dfah_protocol.errors import ArtifactError, OptionalDependencyError


def find_validator(schema: str) -> list[str]:
    """The command. It may live in another environment, since it needs Python 3.12."""
    if command := shutil.which(f"every_eval_ever-{schema}"):
        return [command]
    try:
        if metadata.version("every-eval-ever") == VALIDATOR_RELEASES[schema]:
            return [sys.executable, "-m", "every_eval_ever"]
    except metadata.PackageNotFoundError:
        pass
    if command := shutil.which("every_eval_ever"):
        return [command]
    raise _not_installed(schema)


def _not_installed(schema: str) -> OptionalDependencyError:
    return OptionalDependencyError(
        f"validating schema {schema} needs every-eval-ever=={VALIDATOR_RELEASES[schema]}, which "
        "needs Python 3.12; install it here, or put its `every_eval_ever` command on PATH"
    )


def validate_export(aggregate: Path, instances: Path | None) -> None:
    try:
        record = json.loads(aggregate.read_bytes())
        schema = record["schema_version"]
        if schema not in VALIDATOR_RELEASES:
            raise ArtifactError(f"{aggregate} has the unknown schema_version {schema!r}")
        if instances is not None:
            _check_instances(record, instances)
    except OSError as error:
        raise ArtifactError(f"cannot read {error.filename}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError) as error:
        named = f"{aggregate} or {instances}" if instances else aggregate
        raise ArtifactError(f"{named} is not an Every Eval Ever export: {error!r}") from None
    files = [str(path.absolute()) for path in (aggregate, instances) if path is not None]
    for result in _run_validator(schema, files):
        # Only the validator of 0.3.0 has warnings, and each release misjudges the other's files.
        if ("warnings" in result) == (schema == DEFAULT_SCHEMA):
            raise _not_installed(schema)
        if problems := result["errors"] or result.get("warnings"):
            problem = f"{problems[0].get('loc')}: {problems[0].get('msg')}"
            raise ArtifactError(f"{result['file']} fails schema {schema}: {problem}")


def _check_instances(record: dict[str, Any], instances: Path) -> None:
    digest, rows = sha256(), 0
    expected = instance_schema(record["schema_version"]), record["evaluation_id"]
    with instances.open("rb") as file:
        for rows, line in enumerate(file, 1):
            digest.update(line)
            row = json.loads(line)
            if (row["schema_version"], row["evaluation_id"]) != expected:
                raise ArtifactError(f"{instances}, line {rows}: the row is of another export")
    reference = record["detailed_evaluation_results"]
    if (reference["checksum"], reference["total_rows"]) != (digest.hexdigest(), rows):
        raise ArtifactError(f"{instances} does not have the checksum and rows of its aggregate")


def _run_validator(schema: str, files: list[str]) -> list[dict[str, Any]]:
    command = [*find_validator(schema), "validate", "--format", "json", *files]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    try:
        results: list[dict[str, Any]] = json.loads(done.stdout)
    except ValueError:
        results = []
    if len(results) != len(files):
        last_line = (done.stderr or done.stdout).strip().rpartition("\n")[2]
        raise ArtifactError(f"the validator {command[0]} gave no verdict: {last_line}")
    return results
