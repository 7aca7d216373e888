"""The trend over a stream's windows, as a page."""

from collections.abc import Sequence
from typing import Any

from dfah._loops import run_blocking
from dfah._pages import shadow_text as text
from dfah._pages.held_cases import cases_of_runs
from dfah._pages.links import Links
from dfah._pages.templating import render
from dfah_coordinator.shadow.stalls import Stall
from dfah_coordinator.shadow.trend import SEALED, WindowResult

# The trait of the cases behind each series of the charts.
_TRAITS = {
    "DAR": "dar",
    "TARseq": "tar_seq",
    "Same decision": text.OTHER_DECISION,
    "Same path": text.OTHER_PATH,
}


def _sealed(windows: Sequence[WindowResult]) -> list[tuple[str, WindowResult]]:
    """With their labels, the newest first."""
    labelled = zip(text.window_labels(windows), windows, strict=True)
    return [pair for pair in labelled if pair[1].state == SEALED][::-1]


def trend_context(
    stream: str, windows: Sequence[WindowResult], stall: Stall | None, links: Links
) -> dict[str, Any]:
    """All that `shadow.html` needs, but for the list of cases."""
    sealed, found = _sealed(windows), [window.production for window in windows]
    latest = sealed[0][1] if sealed else None
    return {
        "links": links,
        "stream": stream,
        "stall": stall,
        "windows": windows,
        "latest": latest,
        "failed": [pair for pair in sealed[1:] if pair[1].policy_passed is False],
        "facts": text.production_facts(latest.production) if latest and latest.production else [],
        "labels": text.window_labels(windows, "%b %d"),
        "between_replays": {
            "DAR": [window.dar for window in windows],
            "TARseq": [window.tar_seq for window in windows],
        },
        "with_production": {
            "Same decision": [each and each.decision for each in found],
            "Same path": [each and each.path for each in found],
        },
        "hrefs": {
            series: [links.cases(window.run or "", figure=trait) for window in windows]
            for series, trait in _TRAITS.items()
        },
        "headings": text.HEADINGS,
        "rows": text.window_rows(windows),
        "warnings": text.window_warnings(windows),
        "notes": text.window_notes(windows),
    }


def render_trend(stream: str, windows: Sequence[WindowResult], stall: Stall | None = None) -> str:
    labels = {window.run: label for label, window in _sealed(windows) if window.run}
    held = run_blocking(cases_of_runs(labels))
    return render("shadow.html", **trend_context(stream, windows, stall, Links()), held=held)
