"""Which runs a console lets go ahead. A plan from a request is only data, and is not trusted."""

from dfah._console.settings import ConsoleSettings
from dfah_coordinator.planning.plans import freeze
from dfah_coordinator.planning.settings import check_controls, with_limits
from dfah_protocol.errors import ConfigurationError, ValidationError
from dfah_protocol.formats.plan import NEWEST_PLAN_FORMAT, Controls
from dfah_protocol.money import cap_micros, format_usd
from dfah_protocol.plan import Plan, PreparedRun
from dfah_storage.frozen_plans import decode_frozen_plan

_NAME = "in the request"


def admit(settings: ConsoleSettings, plan: Plan, controls: Controls) -> None:
    """For a resume too, or a run could be submitted within the caps and then raised past them."""
    if plan.episodes > settings.max_episodes:
        raise ConfigurationError(
            f"the plan has {plan.episodes:,} episodes, and this console takes at most "
            f"{settings.max_episodes:,}; lower --replays or --sample-rate"
        )
    if settings.max_budget_usd is None:
        return
    cap, budget = cap_micros(settings.max_budget_usd), controls.budget_micros
    if budget is None or budget > cap:
        has = "no budget" if budget is None else f"a budget of {format_usd(budget)}"
        raise ConfigurationError(
            f"the run has {has}, and this console allows at most {format_usd(cap)}; "
            "give a --budget-usd within that"
        )


def submitted_plan(body: bytes) -> PreparedRun:
    """Never a spec, which names code and files. Anyone can compute a plan's hash, so that a plan
    matches it says nothing, and what `dfah plan` checks is checked again.
    """
    if b'"dfah_plan_format"' not in body:
        raise ConfigurationError(
            "the body must be a frozen plan; write one with `dfah plan SPEC -o plan.json`"
        )
    prepared = decode_frozen_plan(_NAME, body)
    plan, controls = prepared.plan, prepared.controls
    expected = freeze(plan.manifest, prepared.suite, plan.design)
    if (
        (plan.case_ids, plan.tasks) != (expected.case_ids, expected.tasks)
        or plan.suite_cases_total != expected.suite_cases_total
        or not 1 <= plan.format <= NEWEST_PLAN_FORMAT
        or plan.imported is not None
        or plan.hooks_s < 0
        or controls.max_groups is not None
        or controls.waits_for_round
    ):
        raise ConfigurationError(f"the plan {_NAME} is not one that `dfah plan` writes")
    try:
        check_controls(plan, with_limits(controls, {}))
    except (ValidationError, OverflowError) as error:
        raise ConfigurationError(f"the plan {_NAME} is malformed ({error})") from None
    return prepared
