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
    # The run's warnings. They may name its tools and tasks, so the files leave them out.
    warnings: tuple[str, ...] = ()
