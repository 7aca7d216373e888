"""Which runs make up a study. `study.json` has these fields too, so both are read alike."""

from msgspec import Struct

OUTLINE_FORMAT = 1


class Member(Struct, frozen=True):
    # The run's name, or a location that ends with it.
    run: str
    # The variant's name.
    name: str = ""


class StudyOutline(Struct, frozen=True):
    format: int
    name: str
    baseline: str
    variants: tuple[Member, ...]
    budget_usd: float | None = None
    snapshot_runs: tuple[Member, ...] = ()
