"""Turns run options into a design and controls, and checks that those can work."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Controls, Design, Price, Scorer
from dfah_protocol.money import cap_micros, cost_micros, format_usd, to_usd
from dfah_protocol.options import (
    OPTIONS,
    RunOptions,
    Scope,
    listed_names,
    make_options,
    option_names,
)
from dfah_protocol.plan import Plan
from dfah_protocol.records.gate import GatePolicy, stored_policy
from dfah_protocol.states import ReplayMode

# A coordinator can write off a dead worker's claim only if episodes have a time limit.
FLEET_TIMEOUT_S = 300.0


class RunSettings(NamedTuple):
    """The run options, once the files and the code that they name have been read."""

    design: Design
    controls: Controls
    # By model. They go before the list prices.
    prices: Mapping[str, Price]
    judge_price: Price | None = None


def _fields_named(source: Struct, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names if name in source.__struct_fields__}


def design_for(options: RunOptions, scorers: tuple[Scorer, ...]) -> Design:
    fields = _fields_named(options, Design.__struct_fields__)
    fields.update(ignore_arguments=listed_names(options.ignore_arguments), scorers=scorers)
    # An id may hold a comma, so these are not split as other names are.
    picked = options.only_cases
    fields["only_cases"] = (picked,) if isinstance(picked, str) else tuple(sorted(set(picked)))
    return Design(**fields)


def controls_for(options: RunOptions, policy: GatePolicy | None = None) -> Controls:
    fields = _fields_named(options, Controls.__struct_fields__)
    fields.update(
        budget_micros=None if options.budget_usd is None else cap_micros(options.budget_usd),
        reservation_micros=cost_micros(options.max_episode_cost_usd or 0.0),
        policy=None if policy is None else stored_policy(policy),
        stop_early=bool(options.stop_early),
    )
    _require_reservation(controls := Controls(**fields))
    if policy is None and options.mode is ReplayMode.BLOCKING:
        raise ConfigurationError("blocking mode requires an explicit --policy (gate= in Python)")
    _require_policy(controls)
    return controls


def with_limits(controls: Controls, limits: Mapping[str, Any]) -> Controls:
    """A limit that is None stays as it was, and so does everything that is no limit."""
    names, cap = option_names(Scope.LIMIT), controls.budget_micros
    current = _fields_named(controls, names) | {
        "budget_usd": None if cap is None else to_usd(cap),
        "max_episode_cost_usd": to_usd(controls.reservation_micros),
    }
    given = {name: value for name, value in limits.items() if value is not None}
    controls = replace(controls, stop_early=given.pop("stop_early", controls.stop_early))
    changed = controls_for(make_options(current | given))
    return replace(
        controls, **_fields_named(changed, [*names, "budget_micros", "reservation_micros"])
    )


def divided_among(controls: Controls, runs: int) -> Controls:
    """Each run's part of the caps that hold for several runs together."""
    parts = {}
    for name, option in OPTIONS.items():
        if option.about.is_divided and (cap := getattr(controls, name)) is not None:
            parts[name] = cap // runs if isinstance(cap, int) else cap / runs
            if not parts[name]:
                raise ConfigurationError(f"{name} is divided among {runs} runs; give at least that")
    return replace(controls, **parts)


def _require_reservation(controls: Controls) -> None:
    if controls.budget_micros is not None and not controls.reservation_micros:
        raise ConfigurationError(
            "a budget needs the most that one episode can cost: give --max-episode-cost-usd "
            "(estimated_max_episode_cost_usd in Python)"
        )


def _require_policy(controls: Controls) -> None:
    if controls.stop_early and controls.policy is None:
        raise ConfigurationError(
            "--stop-early stops when a policy's verdict is known: give --policy (gate= in Python)"
        )


def _require_scorers(plan: Plan, policy: GatePolicy) -> None:
    """Otherwise the whole run would be paid for, and its gate could only fail."""
    names = [scorer.name for scorer in plan.design.scorers]
    for limit in policy.scores:
        if limit.score not in names:
            raise ConfigurationError(
                f"the policy limits the score {limit.score!r}, but the run's scorers are: "
                f"{', '.join(names) or 'none'}; add it with --scorer, or take the limit out"
            )


def check_controls(plan: Plan, controls: Controls) -> None:
    _require_policy(controls)
    if controls.policy is not None:
        # A plan file may have been edited.
        _require_scorers(plan, GatePolicy.model_validate(controls.policy))
    _require_reservation(controls)
    group_micros = plan.design.replays * controls.reservation_micros
    if controls.budget_micros is not None and controls.budget_micros < group_micros:
        raise ConfigurationError(
            f"a budget of {format_usd(controls.budget_micros)} buys no whole group: "
            f"{plan.design.replays} replays reserve {format_usd(group_micros)}; "
            "raise --budget-usd or lower --max-episode-cost-usd"
        )


def worst_case_micros(plan: Plan, controls: Controls) -> int:
    """The most that a run can be charged while its episodes keep to their reservation."""
    uncapped = plan.episodes * (1 + controls.refill) * controls.reservation_micros
    return uncapped if controls.budget_micros is None else min(uncapped, controls.budget_micros)
