"""A run's report as one self-contained page of bounded size."""

import json
from typing import Any

from msgspec import to_builtins

from dfah._pages.analysis import Analysis
from dfah._pages.charts import ChartRow
from dfah._pages.checks import check_row
from dfah._pages.held_cases import cases_of_run
from dfah._pages.links import Links
from dfah._pages.templating import render
from dfah_coordinator.measures.estimates import coin_score
from dfah_protocol.canonical import canonical_json
from dfah_protocol.plan import Plan
from dfah_protocol.wording import counted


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


def report_context(analysis: Analysis, links: Links) -> dict[str, Any]:
    """All that `report.html` needs, but for the list of cases."""
    report, (tasks, task_count) = analysis.report, analysis.lowest_tasks
    return {
        "links": links,
        "analysis": analysis,
        "report": report,
        "details": analysis.details,
        "intervals": analysis.intervals,
        "coin": coin_score(report.replays_requested),
        "tasks": [
            ChartRow(
                each.task,
                (each.dar, each.tar_seq),
                counted(each.cases, "case"),
                links=[links.cases(task=each.task, figure=name) for name in ("dar", "tar_seq")],
            )
            for each in tasks
        ],
        "task_count": task_count,
        "check_row": check_row,
        "provenance": _provenance(analysis),
    }


def report_page(analysis: Analysis) -> str:
    return render("report.html", **report_context(analysis, Links()), held=cases_of_run(analysis))
