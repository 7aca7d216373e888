"""A build is an agent's code and settings, whatever its suite and whichever release runs it."""

import re
from collections.abc import Mapping
from typing import Any

from dfah_protocol import __version__
from dfah_protocol.agent_kinds import FIRST_RELEASE, kind_of_adapter
from dfah_protocol.canonical import content_hash, to_plain
from dfah_protocol.formats.base import as_stored, plain_fields
from dfah_protocol.formats.manifest import StoredManifest
from dfah_protocol.records.manifest import Manifest

_SUITE_FIELDS = ("suite_id", "suite_version", "fixture_hash", "decision_ontology")
_RELEASE = re.compile(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})")


def _order(release: str) -> tuple[int, ...]:
    found = _RELEASE.match(release)
    return tuple(map(int, found.groups())) if found else ()


def method_releases(manifest: Manifest) -> list[str]:
    """The releases that each began a way of measuring this agent, up to the manifest's own.

    A version that is not one of ours, or is newer than this code, stands for itself.
    """
    release = _order(manifest.library_version)
    if not _order(FIRST_RELEASE) <= release <= _order(__version__):
        return [manifest.library_version]
    changes = kind_of_adapter(manifest.adapter).changed_in
    return [FIRST_RELEASE, *(each for each in changes if _order(each) <= release)]


def comparable_fields(manifest: Manifest) -> dict[str, Any]:
    """The manifest as the first release that measures this agent alike would have written it."""
    fields: dict[str, Any] = to_plain(plain_fields(as_stored(manifest, StoredManifest)))
    return fields | {"library_version": method_releases(manifest)[-1]}


def build_of(manifest: Manifest) -> dict[str, Any]:
    build = comparable_fields(manifest)
    for name in _SUITE_FIELDS:
        del build[name]
    if manifest.is_observed:  # It runs its own tools, whichever the suite lists.
        del build["tool_schema_hash"]
    if manifest.implementation_hash is not None:
        build["git_sha"] = None
    return build


def route_of(manifest: Manifest) -> str:
    """The name under which tickets reach the workers of this build."""
    return content_hash(build_of(manifest))[:24]


def method_change(manifest: Manifest, other_build: Mapping[str, Any]) -> str | None:
    """Why a run with this manifest cannot go on with that build, if a release is the cause."""
    kind, changed_in = kind_of_adapter(manifest.adapter), other_build.get("library_version")
    if other_build.get("adapter") != manifest.adapter:
        return None
    same_code = {"implementation_hash": manifest.implementation_hash}
    if changed_in in kind.changed_in and _is_before(manifest, changed_in):
        cause = f"release {changed_in} changed the way in which {kind.name} agents are measured"
    elif _is_before(manifest, kind.covers_files_since) and (
        other_build != build_of(manifest) == {**other_build, **same_code}
    ):
        cause = (
            f"the agent was edited or its tools read files, which are part of a build since "
            f"release {kind.covers_files_since}"
        )
    else:
        return None
    return (
        f"it was planned with dfah-fleet {manifest.library_version}, and {cause}; "
        f"finish it with {manifest.library_version}, or start a new run"
    )


def _is_before(manifest: Manifest, release: str | None) -> bool:
    return _order(FIRST_RELEASE) <= _order(manifest.library_version) < _order(release or "")
