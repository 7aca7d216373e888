"""A suite as it is hashed, and as a run's inputs and a frozen plan hold it."""

from typing import Any

from dfah_protocol.formats.base import Stored


class StoredCase(Stored, frozen=True, gc=False):
    schema_version: str
    case_id: str
    artifact_case_id: str | None
    input: Any
    task: str
    metadata: Any
    turns: tuple[Any, ...] = ()
    history: tuple[Any, ...] = ()


class StoredToolSpec(Stored, frozen=True):
    schema_version: str
    name: str
    description: str
    input_schema: Any


class StoredSuite(Stored, frozen=True):
    schema_version: str
    suite_id: str
    suite_version: str
    decisions: tuple[str, ...]
    cases: tuple[StoredCase, ...]
    tools: tuple[StoredToolSpec, ...]
    required_channels: tuple[str, ...]
    description: str
    slice_by: tuple[str, ...] = ()
