"""A run's report as Markdown, short enough for a comment on a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from dfah._pages import wording
from dfah._pages.analysis import Analysis
from dfah._pages.text import ISOLATES, format_ineligibility_reasons, format_metric, shortened
from dfah_coordinator.measures.review import finding_of
from dfah_protocol.records.report import played_cases
from dfah_protocol.wording import counted

_MOST_ROWS = 15


def _code(text: str, most: int = 120) -> str:
    """Users' text as a code span, where markup, links and @mentions do nothing."""
    flat = " ".join(shortened(text, most).split())
    flat = "".join(each if each.isprintable() or each in ISOLATES else "\ufffd" for each in flat)
    fence = "`" * (1 + max(map(len, re.findall("`+", flat)), default=0))
    return f"{fence} {flat} {fence}" if "`" in flat or not flat else f"`{flat}`"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    # Backslashes before a bar are doubled, or they would undo its escape.
    escaped = ([re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _facts(analysis: Analysis) -> str:
    """The list that dfah-bench writes, since scripts read it."""
    report, tar = analysis.report, analysis.report.tar
    facts = {
        "Status": f"`{report.status}`",
        "Suite version": _code(report.suite_version),
        "Episodes": f"{report.episodes_completed}/{report.episodes_planned}",
        "Eligible episodes": f"{report.episodes_eligible} ({report.eligible_fraction:.1%})",
        "Eligible groups": f"{report.observed_groups}/{played_cases(report)}",
        "DAR": format_metric(report.dar),
        "TAR (sequence)": format_metric(tar.seq if tar else None),
        "TAR (strong)": format_metric(tar.strong if tar else None),
        "Decision-path gap": format_metric(report.gap),
        "Flags per 100 observed case groups": format_metric(report.flags_per_100_cases, digits=1),
        "Sequence flags per 100": format_metric(report.sequence_flags_per_100_cases, digits=1),
        "Cost": wording.total_cost(analysis),
        "Ineligibility reasons (affected groups)": format_ineligibility_reasons(report),
        "Plan SHA-256": f"`{report.run_plan_sha256}`",
        "Evidence root SHA-256": f"`{report.episode_artifact_root_sha256}`",
    }
    return "\n".join(f"- {name}: {value}" for name, value in facts.items() if value)


def _measures(analysis: Analysis) -> str:
    rows = []
    for name, label in wording.MEASURE_NAMES.items():
        found, pairwise = analysis.intervals[name], analysis.intervals.get(f"pairwise_{name}")
        point = format_metric(found.point if found else None)
        rows.append(
            (label, point, wording.span(found), format_metric(pairwise.point) if pairwise else "")
        )
    if alike := analysis.intervals.get("path_similarity"):
        label = wording.OTHER_NAMES["path_similarity"]
        rows.append((label, format_metric(alike.point), wording.span(alike), ""))
    return _table(("Measure", "Value", "95% interval", "Pairwise"), rows)


def _failed_checks(analysis: Analysis) -> Iterator[str]:
    checks = analysis.gate.result.checks if analysis.gate else ()
    if failed := [check for check in checks if not check.passed][:_MOST_ROWS]:
        rows = [
            (_code(c.name), wording.checked(c.observed), wording.checked(c.expected))
            for c in failed
        ]
        yield _table(("Failed check", "Observed", "Limit"), rows)
        if details := [f"- {_code(c.name)}: {_code(c.detail, 600)}" for c in failed if c.detail]:
            yield "\n".join(details)


def _verdicts(analysis: Analysis) -> Iterator[str]:
    if len(analysis.every_gate) > bool(analysis.gate):
        rows = [
            (
                row.when,
                row.verdict,
                row.mode,
                f"`{row.policy}`",
                row.detail and _code(row.detail, 300),
            )
            for row in wording.verdict_rows(analysis)
        ]
        yield "## Every verdict, the latest first"
        yield _table(("When", "Verdict", "Mode", "Policy", "Detail"), rows[:_MOST_ROWS])
        if (more := len(rows) - _MOST_ROWS) > 0:
            yield f"`dfah analyze` also lists {counted(more, 'earlier verdict')}."


def _sections(analysis: Analysis) -> Iterator[str]:
    for each in analysis.sections:
        yield f"## {each.title}"
        yield "\n".join(f"- {_code(name)}: {_code(value)}" for name, value in each.facts)
        if each.rows:
            yield f"{each.caption}:"
            rows = ([*map(_code, row)] for row in each.rows[:_MOST_ROWS])
            yield _table([*map(_code, each.headings)], rows)


def _queue(analysis: Analysis) -> Iterator[str]:
    if not analysis.varied:
        return
    cases = [case for case, _ in analysis.queued()[: min(_MOST_ROWS, analysis.varied)]]
    yield f"## Review first ({len(cases)} of {counted(analysis.varied, 'case')} that varied)"
    rows = [
        (
            _code(case.case_id),
            _code(case.task),
            wording.FINDINGS[finding_of(case)].text,
            format_metric(case.dar),
            format_metric(case.tar.seq),
        )
        for case in cases
    ]
    yield _table(("Case", "Task", "Finding", "DAR", "TARseq"), rows)


def report_markdown(analysis: Analysis) -> str:
    report = analysis.report
    suite = report.suite_id if re.fullmatch(r"[A-Za-z0-9-]+", report.suite_id) else None
    verified = "verified" if report.artifacts_verified else "**not verified**"
    blocks = [
        f"# DFAH report: {suite or _code(report.suite_id)}",
        f"**{wording.verdict(analysis).text}.**"
        + (f" {wording.headline(analysis).text}." if analysis.gate else ""),
        f"{_code(report.manifest.model)}: {wording.coverage(report)}. Evidence {verified}.",
        *([wording.OBSERVED] if report.manifest.is_observed else []),
        *(f"> **Warning:** {_code(warning, 600)}" for warning in analysis.warnings),
        *_failed_checks(analysis),
        _measures(analysis),
        *_verdicts(analysis),
        *_sections(analysis),
        *_queue(analysis),
        "## The run",
        _facts(analysis),
        "These figures measure repeatability, not correctness or safety.",
    ]
    return "\n\n".join(blocks) + "\n"
