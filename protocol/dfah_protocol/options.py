"""The one table of run options. Flags, spec and study files, `Replay` and shadow are made from it.

An option is copied to the field of the same name in `Design` or `Controls`, if there is one. Money
and prices are converted on the way, in the coordinator's `planning` folder.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, get_args

import msgspec
from msgspec import Meta, Struct

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import DEFAULT_MAX_TOOL_CALLS, MAX_REPLAYS
from dfah_protocol.states import ReplayMode


class Scope(Enum):
    # What is replayed.
    SUBJECT = auto()
    # How it is replayed. A change makes another run.
    DESIGN = auto()
    # These two may change when a run is resumed.
    LIMIT = auto()
    GATE = auto()
    TELEMETRY = auto()
    # How this machine plays the run. A fleet ignores these.
    LOCAL = auto()


@dataclass(frozen=True)
class About:
    scope: Scope
    help: str
    metavar: str | None = None
    # If it is not the option's name with dashes.
    flag: str | None = None
    # It may name a file, which a spec gives relative to itself.
    is_path: bool = False
    # A cap on all workers together, which a study divides among its variants.
    is_divided: bool = False


_Positive = Annotated[float, Meta(gt=0, le=1e9)]
_Usd = Annotated[float, Meta(ge=0, le=1e9)]
_Names = str | tuple[str, ...]
_SUBJECT, _DESIGN, _LIMIT, _GATE, _TELEMETRY, _LOCAL = Scope


class RunOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    agent: Annotated[
        str | None, About(_SUBJECT, "The agent to replay.", "MODULE:NAME|FILE", is_path=True)
    ] = None
    suite: Annotated[
        str | None,
        About(_SUBJECT, "The suite.  [default: the agent's own]", "FILE|NAME", is_path=True),
    ] = None
    only_cases: Annotated[
        _Names, About(_SUBJECT, "Replay only this case. Repeat it for more.", "ID", flag="--case")
    ] = ()

    replays: Annotated[int, Meta(ge=2, le=MAX_REPLAYS), About(_DESIGN, "Replays of each case.")] = 3
    seed: Annotated[int, About(_DESIGN, "Seeds the sample and the order.")] = 42
    sample_rate: Annotated[
        float, Meta(gt=0, le=1), About(_DESIGN, "Share of the cases to replay.")
    ] = 1.0
    episode_timeout_s: Annotated[
        _Positive | None,
        About(_DESIGN, "Time limit of an episode.  [default: none for run, 300 for a fleet]"),
    ] = None
    capture_tool_arguments: Annotated[
        bool, About(_DESIGN, "Store tool arguments, not only their hashes.")
    ] = False
    ignore_arguments: Annotated[
        _Names,
        About(_DESIGN, "Leave these tool arguments out of strong identity.", "[TOOL.]NAME,..."),
    ] = ()
    tool_errors_as_steps: Annotated[
        bool,
        About(_DESIGN, "Count a tool error that the agent recovered from as a step of its path."),
    ] = False
    varying_requests: Annotated[
        bool,
        About(_DESIGN, "Measure replays whose requests differ, as with a clock in the prompt."),
    ] = False
    max_tool_calls: Annotated[
        int, Meta(ge=1, le=1_000_000), About(_DESIGN, "Most calls in an episode.")
    ] = DEFAULT_MAX_TOOL_CALLS
    prices: Annotated[
        str | None,
        About(_DESIGN, "Token prices that go before the list prices.", "FILE", is_path=True),
    ] = None
    scorers: Annotated[
        _Names,
        About(
            _DESIGN,
            "Score each episode: accuracy, retention, unsupported_numbers, tool_precision, "
            "tool_recall, a function of your own, or a rubric that names a judge.",
            "NAME|MODULE:NAME|FILE",
            flag="--scorer",
        ),
    ] = ()
    transcripts: Annotated[
        bool, About(_DESIGN, "Keep each episode's content, apart from the evidence.")
    ] = False

    budget_usd: Annotated[
        _Usd | None, About(_LIMIT, "Cap on the whole run. It buys whole groups.")
    ] = None
    max_episode_cost_usd: Annotated[
        _Usd | None, About(_LIMIT, "What is reserved for each episode.")
    ] = None
    refill: Annotated[
        int,
        Meta(ge=0, le=100),
        About(_LIMIT, "New attempts for an episode lost to infrastructure.", "N"),
    ] = 0
    max_rate: Annotated[
        _Positive | None,
        About(_LIMIT, "Most episodes a second, over all workers.", is_divided=True),
    ] = None
    max_in_flight: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        About(_LIMIT, "Most episodes open at once, over all workers.", is_divided=True),
    ] = None

    mode: Annotated[ReplayMode, About(_GATE, "Whether a failed policy fails the command.")] = (
        ReplayMode.SHADOW
    )
    policy: Annotated[
        str | None, About(_GATE, "A gate policy to evaluate.", "FILE", is_path=True)
    ] = None
    stop_early: Annotated[
        bool | None, About(_GATE, "Stop once the policy's verdict is settled, at a 5% risk.")
    ] = None
    otel: Annotated[
        bool | None, About(_TELEMETRY, "Emit OpenTelemetry.  [default: as OTEL_* say]")
    ] = None

    out: Annotated[
        str | None, About(_LOCAL, "The run's folder.  [default: under .dfah/runs]", "DIR")
    ] = None
    fresh: Annotated[
        bool, About(_LOCAL, "Play the run again, instead of resuming it. The earlier one is kept.")
    ] = False
    concurrency: Annotated[
        Annotated[int, Meta(ge=1, le=100_000)] | None,
        About(_LOCAL, "Episodes at once.  [default: 1, or 16 for each of --workers]"),
    ] = None
    workers: Annotated[
        int, Meta(ge=0, le=256), About(_LOCAL, "Use N processes and a private nats-server.", "N")
    ] = 0
    isolation: Annotated[
        Literal["none", "process"],
        About(
            _LOCAL, "With process, a hang or crash costs one episode. It is no security boundary."
        ),
    ] = "none"
    # Accepted because dfah-bench has it, and ignored. With no help text, its flag is hidden.
    recover_stale_lease: Annotated[bool | None, About(_LOCAL, "")] = False


class ReplayKeywords(TypedDict, total=False):
    """For type checkers and editors, which cannot read the table. A test keeps the two in step."""

    replays: int
    seed: int
    sample_rate: float
    episode_timeout_s: float | None
    capture_tool_arguments: bool
    ignore_arguments: Sequence[str]
    tool_errors_as_steps: bool
    varying_requests: bool
    max_tool_calls: int | None
    prices: str | os.PathLike[str] | None
    scorers: Sequence[str | Callable[[Any], Any]]
    transcripts: bool
    budget_usd: float | None
    refill: int
    max_rate: float | None
    max_in_flight: int | None
    mode: ReplayMode | str
    stop_early: bool
    out: str | os.PathLike[str] | None
    fresh: bool
    recover_stale_lease: bool


class RunOption(NamedTuple):
    name: str
    type: Any
    default: Any
    about: About


OPTIONS = {
    each.name: RunOption(each.name, each.type, each.default, get_args(each.type)[-1])
    for each in msgspec.structs.fields(RunOptions)
}


def option_names(*scopes: Scope) -> list[str]:
    return [name for name, option in OPTIONS.items() if option.about.scope in scopes]


def listed_names(given: str | tuple[str, ...]) -> tuple[str, ...]:
    """Names from a list, from text with commas, or both. Sorted, so that order makes no new run."""
    joined = given if isinstance(given, str) else ",".join(given)
    return tuple(sorted({name.strip() for name in joined.split(",")} - {""}))


def make_options(settings: Mapping[str, Any]) -> RunOptions:
    """Validate settings. Those that are None keep their default."""
    given = {name: value for name, value in settings.items() if value is not None}
    try:
        return msgspec.convert(given, RunOptions, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).replace("`", "").partition(" - at $.")
        setting = f"{where} cannot be {given.get(where)!r}: " if where in given else ""
        raise ConfigurationError(f"{setting}{problem[0].lower()}{problem[1:]}") from None
