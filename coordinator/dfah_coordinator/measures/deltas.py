"""The differences between two reports' measures, if the reports are comparable."""

from dfah_protocol.errors import EligibilityError, ManifestMismatchError, SuiteVersionMismatchError
from dfah_protocol.records.report import ReportRecord
from dfah_protocol.states import ReportStatus

_SUITE_CONTENT = ("fixture_hash", "tool_schema_hash", "decision_ontology")
_DESIGN = (
    "replays_requested",
    "schedule_seed",
    "sample_rate",
    "suite_cases_total",
    "cases_selected",
)


def deltas(
    ours: ReportRecord,
    theirs: ReportRecord,
    *,
    allow_cross_manifest: bool,
    allow_cross_version: bool,
    allow_partial: bool,
    allow_unverified: bool,
) -> dict[str, float]:
    _require_same(ours, theirs, ("suite_id",), "only runs of one suite can be compared")
    if ours.suite_version == theirs.suite_version:
        _require_same(
            ours.manifest, theirs.manifest, _SUITE_CONTENT, "a changed suite needs a new version"
        )
        ignored: tuple[str, ...] = ()
    elif allow_cross_version:
        ignored = ("suite_version", *_SUITE_CONTENT)
    else:
        raise SuiteVersionMismatchError(
            f"the suite versions differ ({ours.suite_version} and {theirs.suite_version}); "
            "pass allow_cross_version=True"
        )
    if not allow_unverified and not (ours.artifacts_verified and theirs.artifacts_verified):
        raise ManifestMismatchError("a report is unverified; pass allow_unverified=True")
    if not allow_partial and {ours.status, theirs.status} != {ReportStatus.COMPLETE}:
        raise ManifestMismatchError("a report is not complete; pass allow_partial=True")
    after, before = _measures(ours), _measures(theirs)
    _require_same(ours, theirs, _DESIGN, "only runs of one design can be compared")
    if _cases(ours) != _cases(theirs):
        raise ManifestMismatchError(
            "the reports differ in their eligible cases; `dfah compare` pairs those that both have"
        )
    if not allow_cross_manifest:
        pinned = tuple(name for name in ours.manifest.__struct_fields__ if name not in ignored)
        _require_same(ours.manifest, theirs.manifest, pinned, "pass allow_cross_manifest=True")
    return {name: after[name] - before[name] for name in after if name in before}


def _require_same(ours: object, theirs: object, names: tuple[str, ...], remedy: str) -> None:
    if differing := [name for name in names if getattr(ours, name) != getattr(theirs, name)]:
        raise ManifestMismatchError(f"the reports differ in {', '.join(differing)}; {remedy}")


def _cases(report: ReportRecord) -> set[tuple[str, str]]:
    return {(case.task, case.case_id) for case in report.case_reports}


def _measures(report: ReportRecord) -> dict[str, float]:
    """Without those that need decisions, if no case has any."""
    if report.tar is None or (report.dar is None and report.decided_groups):
        raise EligibilityError("a report has no eligible group, so it has no measures to compare")
    measures = {
        "dar": report.dar,
        "tar_seq": report.tar.seq,
        "gap": report.gap,
        "flags_per_100_cases": report.flags_per_100_cases,
    }
    return {name: value for name, value in measures.items() if value is not None}
