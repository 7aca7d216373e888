"""Builds the manifest that pins an agent."""

import subprocess
from collections.abc import Mapping
from typing import Any

from dfah_protocol import __version__
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records.manifest import SAMPLING_FIELDS, Manifest
from dfah_protocol.records.suite import Suite, suite_fields

_NO_SUITE = {
    "suite_id": "unbound",
    "suite_version": "0.0.0",
    "decision_ontology": (),
    "fixture_hash": "0" * 64,
}


def bound_fields(suite: Suite | None) -> Mapping[str, Any]:
    """What a manifest says of its suite. An agent file need not name one."""
    return suite_fields(suite) if suite else _NO_SUITE


def _git(*arguments: str) -> str | None:
    try:
        return subprocess.run(
            ["git", *arguments], capture_output=True, text=True, check=True, timeout=30
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


def _clean_revision(has_implementation_hash: bool) -> str | None:
    revision = _git("rev-parse", "HEAD")
    if revision is None or _git("status", "--porcelain") == "":
        return revision
    if has_implementation_hash:
        return None
    raise ConfigurationError(
        "the Git working tree has uncommitted changes, so its revision does not pin the agent; "
        "commit them, or give build_manifest an implementation_hash"
    )


def build_manifest(
    suite: Suite,
    *,
    provider: str,
    model: str,
    adapter: str,
    request_parameters: Mapping[str, Any],
    endpoint: str | None = None,
    adapter_version: str | None = None,
    library_version: str | None = None,
    git_sha: str | None = None,
    implementation_hash: str | None = None,
    capture_raw_content: bool = False,
) -> Manifest:
    """Pin an agent to a suite. Without `git_sha`, a clean repository in this folder supplies it."""
    return Manifest(
        **suite_fields(suite),
        **{
            name: request_parameters[name] for name in SAMPLING_FIELDS if name in request_parameters
        },
        provider=provider,
        model=model,
        endpoint=endpoint,
        tool_schema_hash=suite.tool_schema_hash,
        request_parameters=request_parameters,
        adapter=adapter,
        adapter_version=adapter_version,
        library_version=library_version or __version__,
        git_sha=git_sha or _clean_revision(implementation_hash is not None),
        implementation_hash=implementation_hash,
        capture_raw_content=capture_raw_content,
    )
