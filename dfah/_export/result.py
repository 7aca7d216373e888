"""What an export wrote."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class EveryEvalEverExportResult:
    aggregate_path: Path
    instances_path: Path | None
    evaluation_id: str
    instance_count: int
    instances_sha256: str | None
    officially_validated: bool
