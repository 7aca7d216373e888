"""What a run has cost so far, in words. A cost that is missing is never shown as zero."""

from collections.abc import Callable

from dfah_coordinator.runs.status import Progress
from dfah_protocol.money import cost_micros, format_usd

Money = Callable[[float], str]


def _exactly(usd: float) -> str:
    return format_usd(cost_micros(usd))


def cost(progress: Progress, money: Money = _exactly) -> str:
    if progress.unknown_costs:
        known = progress.known_cost_usd
        return f"at least {money(known)}" if known else "unknown"
    if progress.done and not progress.spent_usd:
        return "not reported"  # Zero is also what an agent that says nothing of its cost reports.
    about = "about " if progress.unknown_costs is None else ""
    return about + money(progress.spent_usd)


def of_budget(progress: Progress, money: Money = _exactly) -> str:
    """What follows the cost. An unknown cost is charged to the budget as its reservation."""
    if progress.budget_usd is None:
        return ""
    charged, cap = money(progress.spent_usd), money(progress.budget_usd)
    return f"of {cap}" if cost(progress, money) == charged else f"({charged} of {cap} charged)"


def spending(progress: Progress, money: Money = _exactly) -> str:
    return f"{cost(progress, money)} {of_budget(progress, money)}".rstrip()
