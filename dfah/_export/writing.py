"""Writes the files of an export. One appears under its name only when it is whole."""

import os
from pathlib import Path
from uuid import uuid4

from dfah._export.aggregate import Source, aggregate_record, instances_reference
from dfah._export.instances import InstanceWriter, encode
from dfah._export.layout import layout_of
from dfah._export.result import EveryEvalEverExportResult
from dfah._files.writing import private_file
from dfah_coordinator.evidence.bench_runs import BenchReading
from dfah_coordinator.evidence.locations import Location, locate, read_report
from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.evidence.warnings import warnings_of
from dfah_protocol.errors import ArtifactError


def export_folder(out: Location | None, run: Location, reading: Reading, kind: str) -> Path:
    if out is not None:
        return Path(os.path.expanduser(out))
    location = locate(run)[0]
    is_read_only = isinstance(reading, BenchReading) or "://" in location
    return Path(".dfah" if is_read_only else os.path.expanduser(location), "exports", kind)


async def write_export(
    run: Location,
    out: Location | None,
    *,
    schema: str,
    organization: str,
    relationship: str,
    include_instances: bool,
) -> EveryEvalEverExportResult:
    reading = await read_report(run)
    report = reading.report
    if not report.artifacts_verified:
        raise ArtifactError(f"{run} is unfinished, and only a verified run is exported; resume it")
    if not report.metrics_available:
        raise ArtifactError(
            f"{run} has no eligible group, so it has no measure to export; "
            "`dfah export --format csv` gives its episodes"
        )
    is_bench_run = isinstance(reading, BenchReading)
    folder = export_folder(out, run, reading, "every-eval-ever")
    layout = layout_of(report.manifest, schema, str(uuid4()))
    source = Source("dfah-bench" if is_bench_run else "dfah-fleet", organization, relationship)
    record = aggregate_record(report, layout, source)
    rows, checksum = 0, None
    if include_instances:
        # Each row names the report, which is known only after a whole pass, so this is a second.
        with private_file(folder / layout.instances) as file:
            writer = InstanceWriter(file, report, layout, is_imported=bool(reading.plan.imported))
            await read_report(run, [writer], report_id=report.report_id)
        rows, checksum = writer.rows, writer.digest.hexdigest()
        record["detailed_evaluation_results"] = instances_reference(report, layout, rows, checksum)
    with private_file(folder / layout.aggregate) as file:
        file.write(encode(record).encode() + b"\n")
    return EveryEvalEverExportResult(
        aggregate_path=folder / layout.aggregate,
        instances_path=folder / layout.instances if include_instances else None,
        evaluation_id=layout.evaluation_id,
        instance_count=rows,
        instances_sha256=checksum,
        officially_validated=False,
        warnings=tuple(warnings_of(reading)),
    )
