"""The sentences that describe a comparison, in the terminal and on the page."""

from collections.abc import Iterator, Sequence

from dfah._pages.text import contrasted, format_metric, isolated, path_text, shortened
from dfah._pages.wording import MEASURE_NAMES, Said, counted_decisions
from dfah_coordinator.measures.compared_run import FEWEST_CASES
from dfah_coordinator.measures.comparison import Comparison
from dfah_coordinator.measures.figures import MarginCheck
from dfah_coordinator.measures.intervals import Verdict
from dfah_coordinator.measures.moved_cases import PATH, MovedCase
from dfah_coordinator.measures.paired_figures import ELIGIBLE, score_figure_name
from dfah_coordinator.measures.pairing import SuiteChanges
from dfah_protocol.plan import Plan
from dfah_protocol.wording import counted

_NAMES = {**MEASURE_NAMES, ELIGIBLE: "Eligible share"}
_IN_A_SENTENCE = {
    "dar": "DAR",
    "tar_seq": "TARseq",
    "tar_bag": "TARbag",
    "tar_set": "TARset",
    "tar_strong": "TARstrong",
    ELIGIBLE: "the eligible share",
}


def is_score(figure: str) -> bool:
    return figure not in _NAMES


def figure_name(figure: str) -> str:
    return _NAMES.get(figure, figure)


def _listed(figures: Sequence[str]) -> str:
    return ", ".join(_IN_A_SENTENCE.get(name, name) for name in figures)


def _passing(text: str, warnings: Sequence[str]) -> Said:
    """A run whose tool has died is more repeatable too."""
    if warnings:
        return Said(f"{text}, with {counted(len(warnings), 'warning')}", "warn")
    return Said(text, "good")


def said_verdict(result: Comparison, warnings: Sequence[str]) -> Said:
    if result.verdict is Verdict.INCONCLUSIVE:
        has_scores = any(map(is_score, result.differences))
        if result.decisions_changed:
            about = "repeatability and scores" if has_scores else "repeatability"
            changed = counted(result.decisions_changed, "decision")
            return Said(f"Inconclusive on {about}, but {changed} changed", "warn")
        better = "more repeatable" + " or to score better" * has_scores
        return Said(f"Inconclusive: neither run is shown to be {better}", "plain")
    is_better, findings = result.verdict is Verdict.BETTER, []
    if any(name in MEASURE_NAMES for name in result.decided_by):
        findings.append(f"is {'more' if is_better else 'less'} repeatable than A")
    elif ELIGIBLE in result.decided_by:
        findings.append(
            f"has {'more' if is_better else 'fewer'} eligible {result.judged_over} than A"
        )
    if scores := [name for name in result.decided_by if is_score(name)]:
        findings.append(f"does {result.verdict} than A in {_listed(scores)}")
    finding = f"B {' and '.join(findings)}"
    return (
        _passing(f"Better: {finding}", warnings) if is_better else Said(f"Worse: {finding}", "bad")
    )


def said_margin(check: MarginCheck, warnings: Sequence[str]) -> Said:
    lost = f"lost more than {check.margin:g}"
    if check.verdict == "worse":
        return Said(f"Worse: B {lost} in {_listed(check.decided_by)}", "bad")
    if check.verdict == "inconclusive":
        return Said(
            f"Not shown to be no worse: B may have {lost} in {_listed(check.decided_by)}", "bad"
        )
    return _passing(f"No worse: in no figure has B {lost}", warnings)


def changed_behaviour(result: Comparison) -> str:
    cases = counted(result.cases_paired, "paired case")
    if not result.cases_paired:
        return "No case is eligible in both runs, so agreement is not compared."
    if "dar" not in result.differences:
        return f"The usual path changed in {result.paths_changed:,} of {cases}."
    if (decided := result.differences["dar"].cases) < result.cases_paired:
        return (
            f"The usual decision changed in {result.decisions_changed:,} of the {decided:,} that "
            f"have one, and the usual path in {result.paths_changed:,} of {cases}."
        )
    return (
        f"The usual decision changed in {result.decisions_changed:,} of {cases}, "
        f"and the usual path in {result.paths_changed:,}."
    )


def said_chance(expected: float) -> str:
    if expected < 0.5:
        return "Two runs of one agent that varies this much would seldom change any decision."
    changed = counted(round(expected), "decision")
    return f"Two runs of one agent that varies this much would change about {changed} by chance."


def move_lines(case: MovedCase) -> list[Said]:
    """What moved, in a few words each."""
    lines = []
    if ELIGIBLE in case.moves:
        lines.append(
            Said("Lost: ineligible in B", "bad")
            if case.is_lost
            else Said("Eligible only in B", "good")
        )
    if case.changes:
        lines.append(Said(f"Usual {' and '.join(case.changes)} changed", "warn"))
    sequence = case.moves.get("tar_seq")
    for name, move in case.moves.items():
        # The other measures of paths mostly repeat TARseq.
        if (
            is_score(name)
            or name in ("dar", "tar_seq")
            or (name == "tar_strong" and move != sequence)
            or (name in ("tar_bag", "tar_set") and not sequence)
        ):
            label = _IN_A_SENTENCE.get(name, name)
            text = f"{isolated(label)} {format_metric(move.a)} → {format_metric(move.b)}"
            lines.append(Said(text, "bad" if move.loss > 0 else "good"))
    return lines


def side_texts(case: MovedCase, most: int) -> list[tuple[str, str]]:
    """For A and for B, the decisions, and the usual path if that changed."""
    first = tuple(decision for decision, _ in case.a.decisions) if case.a else ()
    paths = [path_text(side.paths[0]) if side else "" for side in (case.a, case.b)]
    texts = []
    for side, path in zip((case.a, case.b), paths, strict=True):
        shown = contrasted(path, paths, most) if PATH in case.changes else ""
        if side and shown and len(side.paths) > 1:
            shown += f" (one of {len(side.paths)} tied)"
        texts.append((counted_decisions(side.decisions, first) if side else "ineligible", shown))
    return texts


def pairing_notes(result: Comparison) -> Iterator[str]:
    if result.judged_over == "replays":
        yield "The runs share one case. The verdict is over its replays, and is of that case alone."
    if result.suite_changes.paired_by == "id":
        yield "Cases are paired by id, since a run is imported or holds no hashes of its cases."


def suite_changes(changes: SuiteChanges, most: int) -> Iterator[tuple[str, str]]:
    """Each kind of change, with the first of its cases."""
    renamed = [
        f"{isolated(before)} → {isolated(after)}" for before, after in changes.renamed.items()
    ]
    kinds = {"Added": changes.added, "Removed": changes.removed, "Edited": changes.edited}
    for kind, cases in (kinds | {"Paired under a new id": renamed}).items():
        if cases:
            more = f" and {len(cases) - most:,} more" if len(cases) > most else ""
            listed = ", ".join(isolated(shortened(case, 400)) for case in cases[:most])
            yield f"{kind} ({len(cases):,})", listed + more


def comparison_warnings(result: Comparison, a: Plan, b: Plan) -> Iterator[str]:
    """What makes the comparison doubtful, beyond the warnings of each run."""
    changes = result.suite_changes
    left_out = {
        "eligible only in A": result.eligible_only_in_a,
        "eligible only in B": result.eligible_only_in_b,
        "edited": len(changes.edited),
        "added": len(changes.added),
        "removed": len(changes.removed),
    }
    if parts := [f"{count:,} {kind}" for kind, count in left_out.items() if count]:
        paired = counted(result.cases_paired, "case")
        yield f"agreement is compared on {paired}, without {' and '.join(parts)}"
    has_changed = a.manifest.fixture_hash != b.manifest.fixture_hash
    if changes.paired_by == "id" and has_changed:
        yield (
            "the suites differ and their cases are paired by id, so an edited case may be compared "
            "as if it were the same; two runs of this release pair by content"
        )
    labels = [sorted(plan.manifest.decision_ontology) for plan in (a, b)]
    if labels[0] != labels[1] and not (a.imported or b.imported):
        yield "the suites have different decisions to choose from, which alone can change DAR"
    for name, why in result.scores_not_compared.items():
        yield f"the score {name} is not compared: {why}"
    for scorer in b.design.scorers if b.imported else ():
        found = result.differences.get(score_figure_name(scorer.name))
        if found and found.verdict is not Verdict.INCONCLUSIVE:
            yield f"logs do not say which way the score {scorer.name} is better; higher is assumed"
    for name in result.margin.without_range if result.margin else ():
        yield f"{name} declares no range, so it has no margin, and fails only if shown worse"
    is_few = result.judged_over == "cases" and result.cases_paired < FEWEST_CASES
    if is_few and result.verdict is Verdict.INCONCLUSIVE:
        yield f"fewer than {FEWEST_CASES} paired cases never show a regression in agreement"
