"""The plan of a run, which is frozen and hashed, and its controls, which may change."""

from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, field

from dfah_protocol.formats.base import Stored
from dfah_protocol.formats.manifest import StoredManifest
from dfah_protocol.formats.slices import SliceField
from dfah_protocol.states import ReplayMode

PLAN_FORMAT = 1
# A reader of format 1 would misread turns and free text, and call a plan with case hashes damaged.
NEWEST_PLAN_FORMAT = 2
MAX_REPLAYS = 10_000
DEFAULT_MAX_TOOL_CALLS = 1000
_Positive = Annotated[float, Meta(gt=0, le=1e9)]


class Attempt(NamedTuple):
    """One paid call. `episode` is group × replays + replay; `number` is 0 unless it is a refill."""

    episode: int
    number: int = 0


class Scorer(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """It names no code to import: a worker scores only with what it was started with."""

    name: str
    version: str
    higher_is_better: bool = True
    # Whether every score lies between 0 and 1.
    is_share: bool = False
    # The range that the scorer declares for its scores, if it declares one.
    lowest: float | None = None
    highest: float | None = None
    # The only tasks that it scores. Empty for all.
    tasks: tuple[str, ...] = ()


class Primary(Struct, frozen=True, forbid_unknown_fields=True):
    """What a study is to test. In its plans, it cannot be changed once a call has been made."""

    measure: str
    # The greatest loss that is acceptable, in the measure's unit.
    margin: float
    baseline: str
    variants: tuple[str, ...]


class ToolFaults(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Faults that take the place of some results of a study's snapshot."""

    # The chance that a distinct call of a case is a faulty one.
    rate: Annotated[float, Meta(gt=0, le=1)]
    kind: Literal["error", "timeout", "empty"] = "error"
    # How often a faulty call fails in an episode before it works. None is every time.
    times: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    # Empty for all tools.
    tools: tuple[str, ...] = ()
    seed: Annotated[int, Meta(ge=0, lt=1 << 53)] = 0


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
    # Whether a case's replays are comparable although their first requests differ.
    varying_requests: bool = False
    tool_faults: ToolFaults | None = None
    primary: Primary | None = None
    # The ids of the cases that were picked by hand. Empty if any of the suite's may be replayed.
    only_cases: tuple[str, ...] = ()


class Rates(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """US dollars for a million tokens, in a request with more input than `above_input_tokens`."""

    input: Decimal
    cached_input: Decimal
    output: Decimal
    above_input_tokens: int = 0
    # Without a rate, the cost of an episode that has such tokens is unknown.
    cache_write: Decimal | None = None
    cache_write_1h: Decimal | None = None


class Price(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    source: str
    # By rising threshold; the first has none.
    tiers: tuple[Rates, ...]


class ProductionRun(Struct, frozen=True, forbid_unknown_fields=True):
    # None for an answer in free text.
    decision: str | None
    tool_names: tuple[str, ...]
    calls_sha256: str


class Production(Struct, frozen=True, forbid_unknown_fields=True):
    # How many runs the whole suite stands for. An estimate, if its traces were sampled.
    traffic_runs: float
    # In the order of the plan's cases. None for a case that did not come from production.
    runs: tuple[ProductionRun | None, ...]


class ImportedFile(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    format: str
    sha256: str
    episodes: int


class Imported(Struct, frozen=True, forbid_unknown_fields=True):
    """Where the episodes came from, if they were played elsewhere."""

    files: tuple[ImportedFile, ...]
    # What only the logs could show, such as repeats that they lack.
    warnings: tuple[str, ...]


class StoredPlan(Stored, frozen=True):
    format: int
    manifest: StoredManifest
    design: Design
    suite_cases_total: int
    case_ids: tuple[str, ...]
    tasks: tuple[str, ...]
    price: Price | None
    production: Production | None
    case_hashes: bytes = b""
    imported: Imported | None = None
    tool_names: tuple[str, ...] = ()
    expected_labels: tuple[str | None, ...] = ()
    slices: tuple[SliceField, ...] = ()
    judge_price: Price | None = None


class Controls(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """Limits and gating. They live in the journal, so changing them keeps the plan's hash."""

    budget_micros: Annotated[int, Meta(ge=0)] | None = None
    reservation_micros: Annotated[int, Meta(ge=0)] = 0
    refill: Annotated[int, Meta(ge=0)] = 0
    max_rate: _Positive | None = None
    max_in_flight: Annotated[int, Meta(ge=1)] | None = None
    mode: ReplayMode = ReplayMode.SHADOW
    policy: dict[str, Any] | None = None
    stop_early: bool = False
    # How many groups a study has let the run reach so far.
    max_groups: Annotated[int, Meta(ge=0)] | None = None
    # Whether the run then waits for the study's next round, instead of being sealed.
    waits_for_round: bool = field(default=False, name="is_paced")
