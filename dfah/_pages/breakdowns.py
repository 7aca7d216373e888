"""The sections that break a run down: by expected label, and by the suite's slices."""

from dfah._pages.extra_section import MOST_ROWS, ExtraSection
from dfah._pages.links import Linked
from dfah._pages.text import format_metric
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.measures.confusion import Confusion, ConfusionRow, ConfusionTally
from dfah_coordinator.measures.slices import FEWEST_CASES, RISK, SliceFinding, SliceTally
from dfah_coordinator.measures.traits import NO_DECISION, confusion_trait
from dfah_protocol.wording import counted

_MEASURES = {"dar": "DAR", "tar_seq": "TARseq", "eligible": "eligible share"}
_MOST_IN_A_LINE = 3
# A wider matrix is shown as a list of its mistakes.
_MOST_COLUMNS = 12


def _counts(row: ConfusionRow) -> list[tuple[str, int]]:
    return [*row.decided.items(), (NO_DECISION, row.no_decision)]


def _cell(expected: str, decided: str, count: int) -> str:
    return Linked(f"{count:,}", figure=confusion_trait(expected, decided)) if count else "0"


def _mistakes(found: Confusion) -> list[tuple[str, str, int]]:
    cells = [
        (row.expected, decision, count)
        for row in found.rows
        for decision, count in _counts(row)
        if count and decision != row.expected
    ]
    return sorted(cells, key=lambda cell: -cell[2])


async def confusion_section(reading: Reading) -> ExtraSection | None:
    if not reading.plan.expected_labels:
        return None
    await reading.observe([tally := ConfusionTally(reading.plan)])
    found = tally.result()
    mistakes, episodes = _mistakes(found), sum(row.episodes for row in found.rows)
    right = episodes - sum(count for *_, count in mistakes)
    summary = f"{right:,} of {counted(episodes, 'episode')} gave the expected label"
    if found.left_out:
        summary += f", leaving out {found.left_out:,} that were lost or could not be observed"
    if found.unlabelled_cases:
        cases = counted(found.unlabelled_cases, "case")
        summary += f"; not counting {cases} whose `expected` is missing or is not one decision"
    rows: list[tuple[str, ...]]
    if len(found.labels) <= _MOST_COLUMNS:
        caption = "Episodes by expected label (rows) and decision (columns)"
        headings = ("Expected", *found.labels, NO_DECISION)
        rows = [
            (row.expected, *(_cell(row.expected, *each) for each in _counts(row)))
            for row in found.rows
        ]
    else:
        rows = [(*each[:2], _cell(*each)) for each in mistakes[:MOST_ROWS]]
        caption = f"The commonest mistakes ({len(rows)} of {len(mistakes):,})"
        headings = ("Expected", "Decision", "Episodes")
    facts = [("Expected labels", summary)]
    line = f"Confusion matrix: {summary}"
    return ExtraSection(
        "confusion", found, line, "Confusion matrix", facts, caption, headings, rows
    )


def _row(each: SliceFinding) -> tuple[str, ...]:
    return (
        Linked(f"{each.field}={each.value}", figure=f"slice:{each.field}={each.value}"),
        _MEASURES.get(each.measure, each.measure),
        "worse" if each.is_worse else "better",
        f"{format_metric(each.mean)} in {counted(each.cases, 'case')}",
        f"{format_metric(each.other_mean)} in {counted(each.other_cases, 'case')}",
    )


async def slices_section(reading: Reading) -> ExtraSection | None:
    if not reading.plan.slices:
        return None
    await reading.observe([tally := SliceTally(reading.plan)])
    found = tally.result()
    ordered = sorted(found.differing, key=lambda each: not each.is_worse)
    rows = [_row(each) for each in ordered[:MOST_ROWS]]
    differing = len({(each.field, each.value) for each in found.differing})
    summary = f"{differing:,} of {found.compared:,} shown to differ from the other cases"
    if found.too_small:
        summary += (
            f"; {found.too_small:,} not compared, with fewer than {FEWEST_CASES} measured cases "
            "inside or outside"
        )
    named = ", ".join(f"{row[0]} has a {row[2]} {row[1]}" for row in rows[:_MOST_IN_A_LINE])
    return ExtraSection(
        key="slices",
        value=found,
        line=f"Slices: {summary}" + (f" ({named})" if named else ""),
        title="Slices that differ",
        facts=[
            ("Fields", ", ".join(found.fields)),
            ("Slices", summary),
            (
                "Risk of any false finding",
                f"at most {RISK:.0%}, over {counted(found.tests, 'test')}",
            ),
        ],
        caption=f"Differences ({len(rows)} of {len(found.differing):,}), the worse first",
        headings=("Slice", "Measure", "Direction", "Mean", "Mean of the others"),
        rows=rows,
    )
