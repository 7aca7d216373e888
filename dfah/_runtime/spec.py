"""A run spec: the flags of `dfah run`, whether they come from flags, a file or `Replay`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.money import cap_micros, cost_micros
from dfah_protocol.plan import DEFAULT_MAX_TOOL_CALLS, MAX_REPLAYS, Controls, Design
from dfah_protocol.records.states import ReplayMode

_Positive = Annotated[float, Meta(gt=0, le=1e9)]
_Usd = Annotated[float, Meta(ge=0, le=1e9)]


class RunSpec(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    agent: str | None = None
    suite: str | None = None

    # The design. Changing any of it makes another run.
    replays: Annotated[int, Meta(ge=2, le=MAX_REPLAYS)] = 3
    seed: int = 42
    sample_rate: Annotated[float, Meta(gt=0, le=1)] = 1.0
    episode_timeout_s: _Positive | None = None
    capture_tool_arguments: bool = False
    ignore_arguments: str | tuple[str, ...] = ()
    tool_errors_as_steps: bool = False
    max_tool_calls: Annotated[int, Meta(ge=1, le=1_000_000)] = DEFAULT_MAX_TOOL_CALLS
    prices: str | None = None
    scorers: str | tuple[str, ...] = ()
    transcripts: bool = False

    # The controls. They may change when a run is resumed.
    budget_usd: _Usd | None = None
    max_episode_cost_usd: _Usd | None = None
    refill: Annotated[int, Meta(ge=0, le=100)] = 0
    max_rate: _Positive | None = None
    max_in_flight: Annotated[int, Meta(ge=1)] | None = None
    mode: ReplayMode = ReplayMode.SHADOW
    policy: str | None = None

    # How this machine runs it. A fleet ignores these.
    out: str | None = None
    concurrency: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    workers: Annotated[int, Meta(ge=0, le=256)] = 0
    isolation: Literal["none", "process"] = "none"
    otel: bool | None = None
    recover_stale_lease: bool = False

    def design(self) -> Design:
        from dfah._runtime.scorers import load_scorers

        return Design(
            replays=self.replays,
            seed=self.seed,
            sample_rate=self.sample_rate,
            episode_timeout_s=self.episode_timeout_s,
            capture_tool_arguments=self.capture_tool_arguments,
            ignore_arguments=listed_names(self.ignore_arguments),
            tool_errors_as_steps=self.tool_errors_as_steps,
            max_tool_calls=self.max_tool_calls,
            scorers=load_scorers(listed_names(self.scorers)),
            transcripts=self.transcripts,
        )

    def controls(self, policy: dict[str, Any] | None = None) -> Controls:
        """`policy` is in its stored form. Without it, the spec's policy file is read."""
        if policy is None and self.policy is not None:
            from dfah.gate import GatePolicy

            policy = GatePolicy.load(self.policy).model_dump(mode="json")
        if policy is None and self.mode is ReplayMode.BLOCKING:
            raise ConfigurationError(
                "blocking mode requires an explicit --policy (gate= in Python)"
            )
        return Controls(
            budget_micros=None if self.budget_usd is None else cap_micros(self.budget_usd),
            reservation_micros=cost_micros(self.max_episode_cost_usd or 0.0),
            refill=self.refill,
            max_rate=self.max_rate,
            max_in_flight=self.max_in_flight,
            mode=self.mode,
            policy=policy,
        )


def listed_names(given: str | tuple[str, ...]) -> tuple[str, ...]:
    """Names from a list, from text with commas, or both. Sorted, so that order makes no new run."""
    joined = given if isinstance(given, str) else ",".join(given)
    return tuple(sorted({name.strip() for name in joined.split(",")} - {""}))


def make_spec(settings: Mapping[str, Any]) -> RunSpec:
    """Validate settings. Those that are None keep their default."""
    given = {name: value for name, value in settings.items() if value is not None}
    try:
        spec = msgspec.convert(given, RunSpec, strict=False)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).replace("`", "").partition(" - at $.")
        setting = f"{where} cannot be {given.get(where)!r}: " if where in given else ""
        raise ConfigurationError(f"{setting}{problem[0].lower()}{problem[1:]}") from None
    if spec.budget_usd is not None and not spec.max_episode_cost_usd:
        raise ConfigurationError(
            "a budget needs the most that one episode can cost: give --max-episode-cost-usd "
            "(estimated_max_episode_cost_usd in Python)"
        )
    return spec
