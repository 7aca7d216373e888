"""A manifest as it is hashed, and as plans and reports hold it."""

from typing import Any

from dfah_protocol.formats.base import Stored


class StoredManifest(Stored, frozen=True):
    schema_version: str
    suite_id: str
    suite_version: str
    decision_ontology: tuple[str, ...]
    provider: str
    model: str
    endpoint: str | None
    temperature: float | None
    top_p: float | None
    seed: int | None
    tool_schema_hash: str
    fixture_hash: str
    request_parameters: Any
    adapter: str
    adapter_version: str | None
    library_version: str
    git_sha: str | None
    implementation_hash: str | None
    capture_raw_content: bool
