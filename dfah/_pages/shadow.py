"""The trend over a stream's windows, as a page."""

from collections.abc import Sequence

from dfah._pages import shadow_text as text
from dfah._pages.templating import render
from dfah_coordinator.shadow.stalls import Stall
from dfah_coordinator.shadow.trend import SEALED, WindowResult


def render_trend(stream: str, windows: Sequence[WindowResult], stall: Stall | None = None) -> str:
    latest = next((window for window in reversed(windows) if window.state == SEALED), None)
    found = [window.production for window in windows]
    return render(
        "shadow.html",
        stream=stream,
        stall=stall,
        windows=windows,
        latest=latest,
        facts=text.production_facts(latest.production) if latest and latest.production else [],
        labels=text.window_labels(windows, "%b %d"),
        between_replays={"DAR": [w.dar for w in windows], "TARseq": [w.tar_seq for w in windows]},
        with_production={
            "Same decision": [each and each.decision for each in found],
            "Same path": [each and each.path for each in found],
        },
        headings=text.HEADINGS,
        rows=text.window_rows(windows),
        warnings=text.window_warnings(windows),
        notes=text.window_notes(windows),
    )
