"""What a run saved by stopping early."""

from dataclasses import dataclass

from dfah_protocol.records.report import ReportRecord, played_cases


@dataclass(frozen=True)
class Savings:
    cases_played: int
    cases_saved: int
    episodes_saved: int
    # At the mean cost of the cases that were played. None if any cost is unknown.
    estimated_usd_saved: float | None


def savings_of(report: ReportRecord, *, is_cost_known: bool) -> Savings:
    played = played_cases(report)
    saved = report.cases_selected - played
    usd = report.total_cost_usd / played * saved if is_cost_known and played else None
    return Savings(played, saved, saved * report.replays_requested, usd)
