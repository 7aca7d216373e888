"""Parts of a report that only some runs have."""

from dfah._pages.breakdowns import confusion_section, slices_section
from dfah._pages.extra_section import MOST_ROWS, ExtraSection
from dfah._pages.links import Linked, score_cases
from dfah._pages.text import format_metric, is_value, path_text
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.measures.savings import savings_of
from dfah_coordinator.measures.scores import ScoreTally, described, described_pass_k
from dfah_coordinator.measures.turns import divergent_turns
from dfah_protocol.formats.journal import Stop
from dfah_protocol.money import cost_micros, format_usd
from dfah_protocol.wording import counted

__all__ = ["ExtraSection", "extra_sections"]
_MOST_TURNS_NAMED = 8


def _production_decision(decision: str | None) -> str:
    if decision is None:
        return "free text"
    return "a value" if is_value(decision) else decision


async def _production(reading: Reading) -> ExtraSection | None:
    if reading.plan.production is None:
        return None
    from dfah._pages.shadow_text import production_facts, production_line
    from dfah_coordinator.shadow.agreement import ProductionObserver

    observer = ProductionObserver(reading.plan, reading.plan.production)
    await reading.observe([observer.add])
    found = observer.result()
    rows: list[tuple[str, ...]] = [
        (
            Linked(case.case_id, case=case.case_id),
            _production_decision(case.production_decision),
            path_text(case.production_path),
            *map(format_metric, (case.decision, case.path, case.calls)),
        )
        for case in found.differing_cases[:MOST_ROWS]
    ]
    return ExtraSection(
        key="production",
        value=found,
        line=production_line(found),
        title="Agreement with production",
        facts=production_facts(found),
        caption=f"Cases that differed ({len(rows)} of {len(found.differing_cases):,})",
        headings=(
            "Case",
            "Production's decision",
            "Its path",
            "Same decision",
            "Same path",
            "Same calls",
        ),
        rows=rows,
    )


async def _scores(reading: Reading) -> ExtraSection | None:
    if not (scorers := reading.plan.design.scorers):
        return None
    await reading.observe([tally := ScoreTally(scorers)])
    summaries = tally.summaries()
    facts: list[tuple[str, str]] = []
    for name, summary in summaries.items():
        said = ", ".join(filter(None, [described(summary), described_pass_k(summary)]))
        facts.append((name, Linked(said, **score_cases(name))))
    line = "; ".join(f"{name} {text}" for name, text in facts)
    title = "Scores from the logs" if reading.plan.imported else "Scores from your scorers"
    return ExtraSection("scores", summaries, f"Scores: {line}", title, facts)


def _savings(reading: Reading) -> ExtraSection | None:
    if reading.stop is not Stop.SETTLED:
        return None
    report = reading.report
    saved = savings_of(report, is_cost_known=not reading.tally.unknown_costs)
    played = f"{saved.cases_played:,} of {counted(report.cases_selected, 'case')}"
    spared = counted(saved.episodes_saved, "episode")
    if saved.estimated_usd_saved:
        spared += f", about {format_usd(cost_micros(saved.estimated_usd_saved))}"
    line = f"Stopped early after {played}, which saved {spared}"
    facts = [("Played", played), ("Saved", spared)]
    return ExtraSection("stopped_early", saved, line, "Stopped early", facts)


def _turns(reading: Reading) -> ExtraSection | None:
    if not (turns := divergent_turns(reading.report.case_reports)):
        return None
    facts = [(f"turn {turn}", counted(cases, "case")) for turn, cases in turns.items()]
    named = ", ".join(f"{turn} ({cases})" for turn, cases in facts[:_MOST_TURNS_NAMED])
    if (more := len(facts) - _MOST_TURNS_NAMED) > 0:
        named += f" and {counted(more, 'later turn')}"
    value = [{"turn": turn, "cases": cases} for turn, cases in turns.items()]
    title = "Where replays first part"
    return ExtraSection("turns", value, f"Replays first part in {named}", title, facts[:MOST_ROWS])


async def extra_sections(reading: Reading) -> list[ExtraSection]:
    """`reading` may hold only some tools. Only the turns follow that, as TAR does."""
    turns, reading = _turns(reading), reading.whole
    found = [_savings(reading), turns, await _production(reading), await _scores(reading)]
    found += [await confusion_section(reading), await slices_section(reading)]
    return [each for each in found if each is not None]
