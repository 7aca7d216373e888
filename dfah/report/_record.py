"""The public Report: the record of measures, with the methods that touch files."""

import json
import os
from pathlib import Path
from typing import Self

from msgspec.structs import asdict

from dfah._files.writing import write_shared
from dfah._loops import run_blocking
from dfah.report._renderings import render_html
from dfah.report._warnings import report_warnings
from dfah_coordinator.evidence.locations import Location, locate, read_case, read_report
from dfah_coordinator.evidence.reading import NoRunError, Reading
from dfah_coordinator.measures.deltas import deltas
from dfah_coordinator.measures.episodes import explain
from dfah_protocol.canonical import canonical_json
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.base import as_stored
from dfah_protocol.formats.report import StoredReport
from dfah_protocol.records.report import CaseExplanation, ReportRecord, mark_verified
from dfah_storage import keys


class Report(ReportRecord, frozen=True, kw_only=True):
    """What a run measured. The measures are of repeatability, not of correctness or safety."""

    @property
    def warnings(self) -> list[str]:
        """What makes these figures doubtful, such as failed tool calls or unknown costs."""
        return report_warnings(self)

    def to_json(self, path: Location | None = None) -> str:
        text = canonical_json(self).decode() + "\n"
        if path is not None:
            write_shared(path, text)
        return text

    def to_html(self, path: Location) -> Path:
        return write_shared(path, render_html(self))

    def compare(
        self,
        other: ReportRecord,
        *,
        allow_cross_manifest: bool = False,
        allow_cross_version: bool = False,
        allow_partial: bool = False,
        allow_unverified: bool = False,
    ) -> dict[str, float]:
        """These measures minus the other's. `dfah compare` also shows which decisions changed."""
        return deltas(
            self,
            other,
            allow_cross_manifest=allow_cross_manifest,
            allow_cross_version=allow_cross_version,
            allow_partial=allow_partial,
            allow_unverified=allow_unverified,
        )

    def verify_artifacts(self, run_dir: Location) -> Self:
        """Regenerate this report from the run's evidence. ArtifactError unless it is the same."""
        try:
            stored = _read(run_dir, self.report_id)
        except NoRunError as error:
            raise ArtifactError(str(error)) from None
        ours, theirs = as_stored(self, StoredReport), as_stored(stored, StoredReport)
        for name in StoredReport.__struct_fields__:
            if name != "run_dir" and getattr(ours, name) != getattr(theirs, name):
                raise ArtifactError(f"this report's {name} is not what {run_dir} gives")
        self.__dict__.update(stored.__dict__)
        return self

    def explain_case(self, run_dir: Location, case_id: str) -> CaseExplanation:
        """Each replay of one case, after verifying this report against the run."""
        self.verify_artifacts(run_dir)
        group = run_blocking(read_case(run_dir, case_id, report_id=self.report_id))
        return explain(self.manifest, group)

    @classmethod
    def from_json(cls, path: Location, *, allow_unverified: bool = False) -> "Report":
        """The latest report of a run, or a report file. One inside a run is always verified."""
        file = Path(path)
        if "://" in os.fspath(path) or not file.is_file():
            report = _read(path)
            if not report.artifacts_verified and not allow_unverified:
                raise NoRunError(f"{path} is unfinished, so it has no report yet")
            return report
        is_in_run = file.absolute().parent.name == keys.REPORTS
        if not is_in_run and not allow_unverified:
            raise ArtifactError(
                f"{path} is outside its run, so it cannot be verified; give the run's folder"
            )
        try:
            fields = json.loads(file.read_bytes())
            # `analyze --json` adds derived figures beside the fields.
            report = cls(**{name: fields[name] for name in cls.__struct_fields__ if name in fields})
        except (ValueError, TypeError) as error:
            raise ArtifactError(f"{path} is not a report: {error}") from None
        return report.verify_artifacts(file.absolute().parent.parent) if is_in_run else report


def _read(run: Location, report_id: str | None = None) -> Report:
    return public_report(run_blocking(read_report(run, report_id=report_id)), locate(run)[0])


def public_report(reading: Reading, location: str, reuse: str | None = None) -> Report:
    report = Report(**asdict(reading.report))
    # What renderings may draw on beyond the fields. A copy of the report starts without it.
    report.__dict__.update(_reading=reading, _location=location)
    if reuse is not None:
        report.__dict__.update(_reuse=reuse)
    if reading.report.artifacts_verified:
        mark_verified(report)
    return report
