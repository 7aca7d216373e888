"""The names that runs get when the user gives none."""

import re
import secrets
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dfah_protocol.builds import method_releases
from dfah_protocol.canonical import content_hash
from dfah_protocol.formats.plan import Design
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.scores import REPLACED_SCORERS


def slug(suite_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", suite_id).strip("-.")[:48] or "suite"


def new_run_name(suite_id: str) -> str:
    stem = slug(suite_id).lstrip("_-.") or "run"
    return f"{stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def default_folders(manifest: Manifest, design: Design) -> list[Path]:
    """The folder of a local run, last. Before it, those that the same command had in releases
    which measured this kind of agent, or scored it, otherwise.
    """
    replaced = dict(REPLACED_SCORERS.keys())
    scorers = [
        replace(each, version=replaced.get(each.name, each.version)) for each in design.scorers
    ]
    designs = dict.fromkeys([replace(design, scorers=tuple(scorers)), design])
    return [folder for each in designs for folder in _folders_by_release(manifest, each)]


def _folders_by_release(manifest: Manifest, design: Design) -> list[Path]:
    identity = {
        "replays": design.replays,
        "seed": design.seed,
        "sample_rate": design.sample_rate,
        "episode_timeout_s": design.episode_timeout_s,
    }
    # Settings at their default are left out, so the folder's name is the one dfah-bench gives.
    identity |= msgspec.to_builtins(replace(design, capture_tool_arguments=False))
    folders = []
    for release in method_releases(manifest):
        manifest_hash = manifest.model_copy(update={"library_version": release}).hash
        digest = content_hash({**identity, "manifest_hash": manifest_hash})
        folders.append(Path(".dfah/runs") / f"{slug(manifest.suite_id)}-{digest[:12]}")
    return folders
