"""What a run can show, said before anything is paid for."""

from dataclasses import asdict
from typing import Any

from dfah.cli._output import say, warn
from dfah_coordinator.gates.early_checks import outlook_of
from dfah_coordinator.measures.precision import POWER, UNSTEADY_SHARE, precision_of
from dfah_protocol.plan import PreparedRun

_ASSUMED = f"if {UNSTEADY_SHARE:.0%} of the cases are coin tosses and the rest never vary"


def warn_of_late_pass(prepared: PreparedRun) -> None:
    if (outlook := outlook_of(prepared)) is not None and outlook.warning:
        warn(outlook.warning)


def outlook_fields(prepared: PreparedRun) -> dict[str, Any]:
    plan, outlook = prepared.plan, outlook_of(prepared)
    precision = asdict(precision_of(plan.tasks, plan.design.replays))
    return {
        "precision": precision | {"power": POWER, "assumes": _ASSUMED},
        "stop_early": outlook and outlook._asdict(),
    }


def say_outlook(prepared: PreparedRun) -> None:
    precision = precision_of(prepared.plan.tasks, prepared.plan.design.replays)
    loss = precision.detectable_loss
    found = (
        "compare has too few cases to find a loss reliably"
        if loss is None
        else f"compare finds a loss of {loss:.2g} with a chance of {POWER:.0%}"
    )
    say(
        f"precision: the 95% interval of DAR or TAR is about {precision.interval_width:.2g} wide, "
        f"and {found}, {_ASSUMED}"
    )
    if prepared.plan.groups == 1:
        say("Those figures are over cases. With one case, compare judges its replays instead.")
    if (outlook := outlook_of(prepared)) is not None:
        cases = outlook.earliest_pass_cases
        say(f"stop early: {outlook.warning or f'a flawless agent passes after {cases:,} cases'}")
