"""Where a run stands, in the console's words."""

from dfah._pages import spending_text
from dfah._pages.wording import Said
from dfah_coordinator.runs.status import RunState, Status
from dfah_protocol.formats.journal import Stop
from dfah_protocol.money import cost_micros, format_usd

_STOPS = {
    Stop.FINISHED: Said("Finished", "plain"),
    Stop.SETTLED: Said("Stopped early", "plain"),
    Stop.BUDGET: Said("Out of budget", "warn"),
    Stop.OVERRUN: Said("Cost overrun", "warn"),
    Stop.HALTED: Said("Halted", "bad"),
    Stop.CANCELLED: Said("Cancelled", "warn"),
}
_VERDICTS = {
    "passed": Said("Passed", "good"),
    "failed": Said("Failed", "bad"),
    "damaged": Said("Record damaged", "bad"),
}


def state(status: Status) -> Said:
    if status.state is RunState.WAITING:
        return Said("Waiting", "warn")
    if status.summary is None:
        return Said("Running", "s0")
    said = Said("Imported", "plain") if status.imported else _STOPS[status.summary.stop]
    return Said(f"{said.text}, nothing measured", "bad") if status.summary.is_unusable else said


def verdict(status: Status) -> Said | None:
    if (summary := status.summary) is None or summary.verdict is None:
        return None
    is_doubtful = summary.verdict == "passed" and summary.warnings
    return Said("Passed", "warn") if is_doubtful else _VERDICTS[summary.verdict]


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else format_usd(cost_micros(float(f"{usd:.2g}")))


def cost(status: Status) -> str:
    return spending_text.cost(status.progress, dollars)


def of_budget(status: Status) -> str:
    return spending_text.of_budget(status.progress, dollars)


def suite_id(status: Status) -> str:
    return status.suite.rpartition("@")[0]
