"""A run's report as one self-contained page of bounded size."""

import json
from typing import Any

from msgspec import to_builtins

from dfah._pages import wording
from dfah._pages.analysis import Analysis
from dfah._pages.charts import ChartRow
from dfah._pages.templating import render
from dfah_coordinator.measures.estimates import coin_score, task_estimates
from dfah_coordinator.measures.review import finding_of
from dfah_coordinator.measures.similarity import path_similarity
from dfah_protocol.canonical import canonical_json
from dfah_protocol.plan import Plan
from dfah_protocol.wording import counted

# Every other part of the page has a fixed number of rows of shortened text, under 1.5 MB in all.
_QUEUE_BYTES = 3_000_000
_MOST_TASKS = 20
_MOST_LANES = 8
_MOST_STEPS = 40
_OPEN_AT_FIRST = 2


def _queue(analysis: Analysis) -> list[str]:
    """The head of the queue, rendered, for as long as there is room."""
    entries, room = [], _QUEUE_BYTES
    for rank, (case, group) in enumerate(analysis.queued()):
        entry = render(
            "case.html",
            words=wording,
            case=case,
            finding=finding_of(case),
            group=group,
            similarity=group and path_similarity(group),
            alignment=group
            and analysis.aligned(group, most_lanes=_MOST_LANES, most_steps=_MOST_STEPS),
            is_open=group is not None and rank < min(_OPEN_AT_FIRST, analysis.varied),
        )
        room -= len(entry.encode())
        if room < 0:
            break
        entries.append(entry)
    return entries


def _imported_files(plan: Plan) -> str | None:
    files = plan.imported.files if plan.imported else ()
    return ", ".join(f"{file.name} (SHA-256 {file.sha256[:12]})" for file in files) or None


def _provenance(analysis: Analysis) -> list[tuple[str, Any]]:
    report, manifest, reading = analysis.report, analysis.report.manifest, analysis.reading
    # Settings at their default are left out, as in the stored plan.
    design = to_builtins(reading.plan.design) if reading else {"seed": report.schedule_seed}
    facts = {
        "Suite": f"{report.suite_id}@{report.suite_version}",
        "Decisions": ", ".join(manifest.decision_ontology),
        "Provider": manifest.provider,
        "Model": manifest.model,
        "Endpoint": manifest.endpoint,
        "Request parameters": canonical_json(manifest.request_parameters).decode(),
        "Adapter": f"{manifest.adapter} {manifest.adapter_version or ''}",
        "Library version": manifest.library_version,
        "Design": ", ".join(f"{name}={json.dumps(value)}" for name, value in design.items()),
        "Price": reading and reading.plan.price and canonical_json(reading.plan.price).decode(),
        "Imported from": reading and _imported_files(reading.plan),
        "Status": report.status,
        "Report id": report.report_id,
        "Git commit": manifest.git_sha,
        "Implementation hash": manifest.implementation_hash,
        "Manifest SHA-256": manifest.hash,
        "Cases SHA-256": manifest.fixture_hash,
        "Tool schemas SHA-256": manifest.tool_schema_hash,
        "Plan SHA-256": report.run_plan_sha256,
        "Evidence root SHA-256": report.episode_artifact_root_sha256,
        "Policy SHA-256": analysis.gate and analysis.gate.policy_sha256,
    }
    return [(name, value) for name, value in facts.items() if value is not None]


def report_page(analysis: Analysis) -> str:
    report = analysis.report
    tasks, task_count = task_estimates(report, _MOST_TASKS)
    return render(
        "report.html",
        words=wording,
        analysis=analysis,
        report=report,
        details=analysis.details,
        intervals=analysis.intervals,
        coin=coin_score(report.replays_requested),
        tasks=[ChartRow(t.task, (t.dar, t.tar_seq), counted(t.cases, "case")) for t in tasks],
        task_count=task_count,
        queue=_queue(analysis),
        provenance=_provenance(analysis),
    )
