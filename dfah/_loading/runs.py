"""Reads all that a run's options name, and has the run prepared."""

from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from dfah._loading.agents import find_suite, serve_agent
from dfah._loading.scorers import load_scorers
from dfah.gate import GatePolicy
from dfah_coordinator.planning.prepare import prepare_run
from dfah_coordinator.planning.prices import price_of_model
from dfah_coordinator.planning.settings import (
    FLEET_TIMEOUT_S,
    RunSettings,
    controls_for,
    design_for,
)
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Controls, Design
from dfah_protocol.options import RunOptions, listed_names, make_options
from dfah_protocol.plan import PreparedRun
from dfah_protocol.records.suite import Suite
from dfah_storage.frozen_plans import decode_frozen_plan
from dfah_worker.agents.served import ServedAgent
from dfah_worker.scoring.judge import judge_among
from dfah_worker.scoring.scorers import pinned_for
from dfah_worker.scoring.truth import check_truth


def load_controls(options: RunOptions) -> Controls:
    """Call it first, so that a bad policy is refused before the agent is imported."""
    return controls_for(
        options, None if options.policy is None else GatePolicy.load(options.policy)
    )


def load_design(options: RunOptions, suite: Suite, *, to_run: bool = False) -> Design:
    scorers = load_scorers(listed_names(options.scorers), to_run=to_run)
    return design_for(options, pinned_for(suite, scorers))


def load_settings(
    options: RunOptions, controls: Controls, suite: Suite, *, to_run: bool = True
) -> RunSettings:
    """Call it after the agent is loaded, whose folder may hold the scorers."""
    design = load_design(options, suite, to_run=to_run)
    check_truth(design.scorers, suite)
    prices = {}
    if options.prices is not None:
        from dfah._files.prices import read_price_table  # The YAML parser is slow to import.

        prices = read_price_table(Path(options.prices))
    if (judge := judge_among(design.scorers)) is None:
        return RunSettings(design, controls, prices)
    model = judge.model
    judge_price = price_of_model(model.provider, model.name, model.endpoint, prices)
    return RunSettings(design, controls, prices, judge_price)


def load_run(options: RunOptions, *, for_fleet: bool) -> tuple[PreparedRun, ServedAgent]:
    if (reference := options.agent) is None:
        raise ConfigurationError("name the agent: give --agent, or `agent:` in the spec")
    if for_fleet and options.episode_timeout_s is None:
        options = replace(options, episode_timeout_s=FLEET_TIMEOUT_S)
    controls = load_controls(options)
    served = serve_agent(reference, to_run=not for_fleet)
    suite = find_suite(served.agent, options.suite)
    settings = load_settings(options, controls, suite, to_run=not for_fleet)
    return prepare_run(served.describe(), suite, settings, any_suite=for_fleet), served


class FleetRun(NamedTuple):
    prepared: PreparedRun
    # Whether its spec asks for a fresh run.
    fresh: bool = False


def _for_fleet(options: RunOptions) -> FleetRun:
    return FleetRun(load_run(options, for_fleet=True)[0], options.fresh)


def load_fleet_run(path: Path | None, flags: dict[str, Any]) -> FleetRun:
    """From a frozen plan, a spec file, or flags alone. Flags win over a spec's keys."""
    given = {name: value for name, value in flags.items() if value is not None}
    if path is None:
        return _for_fleet(make_options(given))
    try:
        stored = path.read_bytes()
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None
    if b'"dfah_plan_format"' not in stored:
        return _for_fleet(_spec_options(path, stored, given))
    if given:
        flag = "--" + next(iter(given)).replace("_", "-")
        raise ConfigurationError(f"{path} is frozen, so {flag} cannot apply; put it in the spec")
    return FleetRun(decode_frozen_plan(str(path), stored.removeprefix(b"\xef\xbb\xbf")))


def _spec_options(path: Path, stored: bytes, flags: dict[str, Any]) -> RunOptions:
    from dfah._files.specs import read_spec

    if stored.startswith(b'{"case_ids":'):
        raise ConfigurationError(
            f"{path} belongs to a run and holds no inputs; continue that run with "
            "`dfah resume`, or give a spec or a plan from `dfah plan`"
        )
    try:
        return make_options(read_spec(path) | flags)
    except ConfigurationError as error:
        is_named = str(error).startswith(str(path))
        raise ConfigurationError(str(error) if is_named else f"{path}: {error}") from None
