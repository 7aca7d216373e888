"""The plan, which is frozen and hashed, and the controls, which may change while a run lives."""

import sys
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from dfah_protocol.price import Price
from dfah_protocol.production import Production
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.states import ReplayMode
from dfah_protocol.scores import Scorer

PLAN_FORMAT = 1
MAX_REPLAYS = 10_000
MAX_EPISODES = 50_000_000
DEFAULT_MAX_TOOL_CALLS = 1000
_EPISODES_PER_BLOCK = 1024

_Positive = Annotated[float, Meta(gt=0, le=1e9)]


class Attempt(NamedTuple):
    """One paid call. `episode` is group × replays + replay; `number` is 0 unless it is a refill."""

    episode: int
    number: int = 0


class Design(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """How the cases are replayed. Fields at their default are not stored."""

    replays: Annotated[int, Meta(ge=2, le=MAX_REPLAYS)]
    seed: int
    sample_rate: Annotated[float, Meta(gt=0, le=1)]
    episode_timeout_s: _Positive | None
    capture_tool_arguments: bool = False
    # Left out of a call's identity: NAME for every tool, or TOOL.NAME.
    ignore_arguments: tuple[str, ...] = ()
    # Whether a failed call that the agent got past is a step, or spoils the episode.
    tool_errors_as_steps: bool = False
    max_tool_calls: Annotated[int, Meta(ge=1)] = DEFAULT_MAX_TOOL_CALLS
    scorers: tuple[Scorer, ...] = ()
    transcripts: bool = False
    # The frozen tool responses that a study gives all of its variants.
    snapshot_sha256: str | None = None


class Plan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a run will do. Groups are released in the order of `case_ids`."""

    format: int = PLAN_FORMAT
    manifest: Manifest
    design: Design
    suite_cases_total: int
    case_ids: Annotated[tuple[str, ...], Meta(min_length=1)]
    tasks: tuple[str, ...]
    # For episodes that report tokens but no cost.
    price: Price | None = None
    production: Production | None = None

    def __post_init__(self) -> None:
        if len(self.tasks) != len(self.case_ids):
            raise ValueError("tasks and case_ids differ in length")
        # Decoding makes a string for each case, although a suite has only a few tasks.
        force_setattr(self, "tasks", tuple(map(sys.intern, self.tasks)))

    @property
    def groups(self) -> int:
        return len(self.case_ids)

    @property
    def episodes(self) -> int:
        return len(self.case_ids) * self.design.replays

    @property
    def block_episodes(self) -> int:
        """Episodes in a block, the unit in which the store is listed. It holds whole groups."""
        return max(1, _EPISODES_PER_BLOCK // self.design.replays) * self.design.replays


class Controls(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Limits and gating. They live in the journal, so changing them keeps the plan's hash."""

    budget_micros: Annotated[int, Meta(ge=0)] | None = None
    reservation_micros: Annotated[int, Meta(ge=0)] = 0
    refill: Annotated[int, Meta(ge=0)] = 0
    max_rate: _Positive | None = None
    max_in_flight: Annotated[int, Meta(ge=1)] | None = None
    mode: ReplayMode = ReplayMode.SHADOW
    policy: dict[str, Any] | None = None
    # A study lets its runs go this far, round by round. A paced run then waits instead of sealing.
    max_groups: Annotated[int, Meta(ge=0)] | None = None
    is_paced: bool = False
