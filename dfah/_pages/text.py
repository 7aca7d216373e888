"""A report as lines of text."""

import re
from collections.abc import Iterable
from os.path import commonprefix
from unicodedata import bidirectional

from dfah_protocol.records.report import ReportRecord, played_cases, played_episodes

# Unicode's "first strong isolate", and its end.
ISOLATES = "\u2068\u2069"
_RIGHT_TO_LEFT = frozenset({"R", "AL", "AN", "RLE", "RLO", "RLI"})


def format_metric(value: float | None, *, digits: int = 3) -> str:
    """A measure, or a dash where there is none. Missing is never shown as zero."""
    if value is None:
        return "—"
    return f"{round(value, digits) or 0.0:.{digits}f}"


def format_change(value: float | None, *, digits: int = 3) -> str:
    text = format_metric(value, digits=digits)
    return f"+{text}" if value and round(value, digits) > 0 else text


def shortened(text: str, most: int = 120) -> str:
    """Users' text, with its middle cut if it is long. Ids tend to differ at either end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def isolated(name: str) -> str:
    """Users' text for a place among other words, whose order it must not reverse."""
    if name.isascii() or _RIGHT_TO_LEFT.isdisjoint(map(bidirectional, name)):
        return name
    return f"{ISOLATES[0]}{name}{ISOLATES[1]}"


def path_text(tools: Iterable[str]) -> str:
    return " → ".join(map(isolated, tools)) or "no calls"


def is_value(decision: str) -> bool:
    """Whether it is the hash of an answer that is a number or a short text, and not a label."""
    return re.fullmatch(r"value_[0-9a-f]{16}", decision) is not None


def contrasted(text: str, others: Iterable[str], most: int) -> str:
    """Users' text, cut if it is long so that it shows where it first differs from the others."""
    if len(text) <= most:
        return text
    texts = list({text, *others})
    shared = len(commonprefix(texts)) if len(texts) > 1 else 0
    start = max(0, min(shared - most // 4, len(text) - most))
    stop = start + most
    return f"{'…' * (start > 0)}{text[start:stop]}{'…' * (stop < len(text))}"


def format_ineligibility_reasons(report: ReportRecord) -> str:
    return ", ".join(f"{each.reason}={each.groups}" for each in report.ineligibility_reasons)


def metrics_line(report: ReportRecord) -> str:
    return (
        f"DAR={format_metric(report.dar)} "
        f"TARseq={format_metric(report.tar.seq if report.tar else None)} "
        f"gap={format_metric(report.gap)} "
        f"flags/100={format_metric(report.flags_per_100_cases, digits=1)}"
    )


def coverage_line(report: ReportRecord) -> str | None:
    if not report.ineligible_groups:
        return None
    return (
        f"eligible_groups={report.observed_groups}/{played_cases(report)} "
        f"eligible_episodes={report.episodes_eligible}/{played_episodes(report)} "
        f"reasons={format_ineligibility_reasons(report)}"
    )
