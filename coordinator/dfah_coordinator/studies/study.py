"""A study that is ready to run: its files are read, and its agents are described."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dfah_coordinator.planning.settings import RunSettings
from dfah_protocol.agent_description import AgentDescription
from dfah_protocol.formats.plan import ToolFaults
from dfah_protocol.records.suite import Suite


class Variant(NamedTuple):
    name: str
    # Its part of its run's name.
    slug: str
    # Its key under `variants` in the study's file, which a grid shares.
    entry: str
    agent: AgentDescription
    tool_faults: ToolFaults | None = None


class SnapshotSettings(NamedTuple):
    # None keeps the snapshot beside the runs.
    file: Path | None
    recorders: tuple[Variant, ...]
    live_tools: tuple[str, ...]


@dataclass(frozen=True)
class Study:
    name: str
    slug: str
    suite: Suite
    variants: tuple[Variant, ...]
    baseline: str
    snapshot: SnapshotSettings | None
    settings: RunSettings
    budget_usd: float | None
    # Makes an error about the value at these keys of the study's file.
    error: Callable[[tuple[str, ...], str], Exception]
