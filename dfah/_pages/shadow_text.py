"""Agreement with production, and the trend over windows, in words and cells."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from dfah._pages.links import Linked
from dfah._pages.text import format_metric
from dfah_coordinator.measures.intervals import Interval
from dfah_coordinator.shadow.agreement import ProductionAgreement
from dfah_coordinator.shadow.cases import remedy_for
from dfah_coordinator.shadow.trend import WindowResult
from dfah_protocol.money import format_cost
from dfah_protocol.wording import counted

NONE = "—"
HEADINGS = (
    "Window (UTC)", "State", "Cases", "Of traffic", "DAR", "TARseq", "Flags/100",
    "Same decision", "Same path", "Charged", "All traffic", "Policy",
)  # fmt: skip
# The traits of cases that differed from production.
OTHER_DECISION, OTHER_PATH = "production:decision", "production:path"
_WHY_NO_RUN = {
    "over_budget": "the daily cap was used up; raise --daily-budget-usd, or lower --max-cases",
}


def _point(interval: Interval | None, digits: int = 3) -> str:
    return format_metric(interval.point if interval else None, digits=digits)


def _ranged(interval: Interval | None, digits: int = 3) -> str:
    if interval is None:
        return NONE
    low, high = (format_metric(end, digits=digits) for end in (interval.low, interval.high))
    return f"{_point(interval, digits)} ({low} to {high})"


def _dollars(usd: float | None) -> str:
    return NONE if usd is None else format_cost(round(usd, 6))


def _share(share: float) -> str:
    return f"{100 * share:.3g}%"


def production_facts(found: ProductionAgreement) -> list[tuple[str, str]]:
    return [
        ("Cases compared", f"{found.cases_compared:,} of {found.cases_replayed:,} replayed"),
        ("Same decision as production", Linked(_ranged(found.decision), figure=OTHER_DECISION)),
        ("Same path as production", Linked(_ranged(found.path), figure=OTHER_PATH)),
        ("Same path and arguments", Linked(_ranged(found.calls), figure="production:calls")),
        ("Share of traffic", f"{_share(found.share_of_traffic)} of {found.traffic_runs:,.0f} runs"),
        ("Flags per 100 cases", Linked(_ranged(found.flags_per_100_cases, 1), figure="flagged")),
        ("Cost per 100 cases", Linked(_dollars(found.cost_per_100_cases_usd), sort="cost_usd")),
        ("Flags at full traffic", format_metric(found.projected_flags, digits=1)),
        ("Cost at full traffic", _dollars(found.projected_cost_usd)),
    ]


def production_line(found: ProductionAgreement) -> str:
    return (
        f"production: same_decision={_point(found.decision)} same_path={_point(found.path)} "
        f"same_calls={_point(found.calls)} compared={found.cases_compared}/{found.cases_replayed} "
        f"share_of_traffic={_share(found.share_of_traffic)} "
        f"projected_flags={format_metric(found.projected_flags, digits=1)} "
        f"projected_cost={_dollars(found.projected_cost_usd)}"
    )


def window_labels(windows: Sequence[WindowResult], date: str = "%Y-%m-%d") -> list[str]:
    seconds = ":%S" if any(window.start.second for window in windows) else ""
    return [window.start.strftime(f"{date} %H:%M{seconds}") for window in windows]


def window_rows(windows: Sequence[WindowResult]) -> list[list[str]]:
    return [[at, *_cells(w)] for at, w in zip(window_labels(windows), windows, strict=True)]


def _cells(window: WindowResult) -> list[str]:
    found, measured = window.production, window.cases_measured
    return [
        window.state,
        str(window.cases) if measured is None else Linked(f"{measured}/{window.cases}"),
        _share(found.share_of_traffic) if found else NONE,
        Linked(_point(window.dar), figure="dar"),
        Linked(_point(window.tar_seq), figure="tar_seq"),
        Linked(_point(found.flags_per_100_cases if found else None, 1), figure="flagged"),
        Linked(_point(found.decision if found else None), figure=OTHER_DECISION),
        Linked(_point(found.path if found else None), figure=OTHER_PATH),
        Linked(_dollars(window.cost_usd), sort="cost_usd"),
        _dollars(found.projected_cost_usd if found else None),
        {True: "PASS", False: "FAIL", None: NONE}[window.policy_passed],
    ]


def skipped_lines(skipped: Mapping[str, int], noun: str = "trace") -> list[str]:
    return [
        f"{counted(count, noun)} skipped, {reason}: {remedy_for(reason)}"
        for reason, count in skipped.items()
    ]


def window_warnings(windows: Sequence[WindowResult]) -> list[str]:
    """The newest first. Windows that have the same warning share its line."""
    labels: defaultdict[str, list[str]] = defaultdict(list)
    for label, window in reversed([*zip(window_labels(windows), windows, strict=True)]):
        for warning in window.warnings:
            labels[warning].append(label)
    return [
        f"window {latest}{f' and {len(earlier):,} earlier' if earlier else ''}: {warning}"
        for warning, (latest, *earlier) in labels.items()
    ]


def window_notes(windows: Sequence[WindowResult]) -> list[str]:
    """What the table cannot say: why windows are incomplete, and why traces were skipped."""
    details = Counter(filter(None, (w.detail or _WHY_NO_RUN.get(w.state) for w in windows)))
    found = [window.production for window in windows if window.production]
    if unpriced := sum(each.projected_cost_usd is None for each in found):
        details["no episode's cost is known, so none is projected; see --prices"] = unpriced
    skipped = sum((Counter(window.skipped) for window in windows), Counter[str]())
    return [
        *(f"{counted(count, 'window')}: {detail}" for detail, count in details.most_common()),
        *skipped_lines(dict(skipped.most_common())),
    ]
