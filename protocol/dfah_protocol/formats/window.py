"""An entry in the log of a shadow stream's windows."""

from typing import Literal

from msgspec import Struct

WINDOW_FORMAT = 1


class Window(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What became of the traces of one stretch of time. It holds no content, and is kept."""

    format: int = WINDOW_FORMAT
    number: int
    # Tells this entry's files from those of a receiver that lost the race for the number.
    nonce: str
    start: int
    end: int
    closed_at: float
    # The share of traces that were looked at, and an estimate of the agent's runs among all.
    sample_rate: float
    traffic_runs: float
    # Whether traces were passed over without being noted, since there were so many.
    was_thinned: bool = False
    cases: int
    skipped: dict[str, int]
    # The run's name or, if there is none, why.
    run: str | None = None
    no_run: Literal["no_cases", "over_budget", "refused"] | None = None
    detail: str | None = None
    budget_micros: int | None = None

    @property
    def file_name(self) -> str:
        return f"{self.number:08d}-{self.end}-{self.nonce}"
