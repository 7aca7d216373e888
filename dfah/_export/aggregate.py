"""The aggregate record: a run's eight measures, each with its coverage."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dfah._export.layout import DEFAULT_SCHEMA, PROFILE, Layout
from dfah_protocol.canonical import canonical_json, content_hash
from dfah_protocol.records.report import ReportRecord, played_episodes

RETENTION = "dfah.eligible_fraction"
_BY_TASK = "eligible groups, averaged within each task and then over tasks"


class _Metric(NamedTuple):
    id: str
    name: str
    meaning: str
    score: Callable[[Any], float]
    unit: str = "proportion"
    bounds: tuple[float, float] = (0.0, 1.0)
    denominator: str = _BY_TASK
    lower_is_better: bool = False


_METRICS = (
    _Metric(
        "dfah.dar",
        "Decision agreement",
        "Share of a case's replays that gave its most common decision.",
        lambda report: report.dar,
    ),
    _Metric(
        "dfah.tar_seq",
        "Tool-path sequence agreement",
        "Share of replays that called the same tools in the same order.",
        lambda report: report.tar.seq,
    ),
    _Metric(
        "dfah.tar_bag",
        "Tool-path multiset agreement",
        "Share of replays that called each tool equally often, in any order.",
        lambda report: report.tar.bag,
    ),
    _Metric(
        "dfah.tar_set",
        "Tool-set agreement",
        "Share of replays that used the same tools, however often.",
        lambda report: report.tar.set,
    ),
    _Metric(
        "dfah.tar_strong",
        "Argument-aware tool-path agreement",
        "Share of replays whose calls match in order, name, arguments and result.",
        lambda report: report.tar.strong,
    ),
    _Metric(
        "dfah.delta_dt",
        "Decision-path gap",
        "Decision agreement minus sequence agreement.",
        lambda report: report.gap,
        unit="proportion_points",
        bounds=(-1.0, 1.0),
    ),
    _Metric(
        RETENTION,
        "Eligible episode fraction",
        "Share of the planned episodes that are in a group which could be measured.",
        lambda report: report.eligible_fraction,
        denominator="planned episodes",
    ),
    _Metric(
        "dfah.flags_per_100",
        "Unanimous-decision path flags per 100 groups",
        "Cases in 100 whose replays all decided alike but differed in their tool calls.",
        lambda report: report.flags_per_100_cases,
        unit="cases_per_100",
        bounds=(0.0, 100.0),
        denominator="eligible groups",
        lower_is_better=True,
    ),
)


class Source(NamedTuple):
    library: str
    organization: str
    relationship: str


def details(**values: object) -> dict[str, str]:
    """The schema allows only text in its free-form maps."""
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in values.items()
    }


def aggregate_record(report: ReportRecord, layout: Layout, source: Source) -> dict[str, Any]:
    manifest = report.manifest
    model_details = details(
        dfah_adapter=manifest.adapter, dfah_adapter_version=manifest.adapter_version or "unknown"
    )
    if layout.schema != DEFAULT_SCHEMA:
        model_details |= details(deployment_type="unknown", model_availability="unknown")
    return {
        "schema_version": layout.schema,
        "evaluation_id": layout.evaluation_id,
        "evaluation_timestamp": report.created_at.isoformat(),
        "retrieved_timestamp": str(report.created_at.timestamp()),
        "source_metadata": {
            "source_name": "DFAH replay run, verified against its evidence",
            "source_type": "evaluation_run",
            "source_organization_name": source.organization,
            "evaluator_relationship": source.relationship,
            "additional_details": details(
                dfah_export_profile=PROFILE,
                dfah_report_id=report.report_id,
                dfah_manifest_sha256=manifest.hash,
                dfah_episode_artifact_root_sha256=report.episode_artifact_root_sha256,
            ),
        },
        "model_info": {
            "name": manifest.model,
            "id": layout.model_id,
            "developer": manifest.provider,
            "inference_platform": manifest.provider,
            "additional_details": model_details,
        },
        "eval_library": {
            "name": source.library,
            "version": manifest.library_version,
            "additional_details": details(
                dfah_suite_id=report.suite_id,
                dfah_suite_version=report.suite_version,
                dfah_run_plan_sha256=report.run_plan_sha256,
            ),
        },
        "evaluation_results": [
            _result(report, metric) for metric in _METRICS if metric.score(report) is not None
        ],
    }


def instances_reference(
    report: ReportRecord, layout: Layout, rows: int, sha256: str
) -> dict[str, Any]:
    return {
        "format": "jsonl",
        "file_path": str(layout.instances),
        "hash_algorithm": "sha256",
        "checksum": sha256,
        "total_rows": rows,
        "additional_details": details(
            dfah_export_profile=PROFILE,
            dfah_interaction_semantics="each row is one replay of one case",
            dfah_instance_score_semantics="1 if the replay's group is eligible; not correctness",
            dfah_instance_aggregation="the sum of the scores, divided by dfah_planned_episodes",
            dfah_planned_episodes=played_episodes(report),
            dfah_uncommitted_episodes=played_episodes(report) - rows,
        ),
    }


def _result(report: ReportRecord, metric: _Metric) -> dict[str, Any]:
    return {
        "evaluation_result_id": metric.id,
        "evaluation_name": f"{report.suite_id}: {metric.name}",
        "evaluation_timestamp": report.created_at.isoformat(),
        "source_data": {
            "dataset_name": report.suite_id,
            "source_type": "other",
            "additional_details": details(
                dfah_suite_version=report.suite_version,
                dfah_fixture_sha256=report.manifest.fixture_hash,
                dfah_tool_schema_sha256=report.manifest.tool_schema_hash,
                dfah_case_population=report.suite_cases_total,
                dfah_cases_selected=report.cases_selected,
            ),
        },
        "metric_config": _metric_config(metric, report.replays_requested),
        "score_details": {
            "score": metric.score(report),
            "details": details(
                eligible_groups=report.observed_groups,
                eligible_episodes=report.episodes_eligible,
                planned_episodes=report.episodes_planned,
                suite_version=report.suite_version,
            ),
        },
        "generation_config": _generation_config(report),
    }


def _metric_config(metric: _Metric, replays: int) -> dict[str, Any]:
    return {
        "evaluation_description": metric.meaning,
        "metric_id": metric.id,
        "metric_name": metric.name,
        "metric_kind": "replay_agreement",
        "metric_unit": metric.unit,
        "metric_parameters": {"replays": replays, "task_weighted": metric.denominator == _BY_TASK},
        "lower_is_better": metric.lower_is_better,
        "score_type": "continuous",
        "min_score": metric.bounds[0],
        "max_score": metric.bounds[1],
        "additional_details": details(dfah_denominator=metric.denominator, dfah_not_accuracy=True),
    }


def _generation_config(report: ReportRecord) -> dict[str, Any]:
    manifest = report.manifest
    design = {
        "replays_requested": report.replays_requested,
        "schedule_seed": report.schedule_seed,
        "sample_rate": report.sample_rate,
        "episodes_planned": report.episodes_planned,
        "episodes_eligible": report.episodes_eligible,
        "eligible_groups": report.observed_groups,
        "required_channels": ["decision", "trajectory"],
    }
    tools = details(dfah_tool_schema_sha256=manifest.tool_schema_hash)
    return {
        "generation_args": {
            "temperature": manifest.temperature,
            "top_p": manifest.top_p,
            "agentic_eval_config": {"additional_details": tools},
        },
        "additional_details": details(
            dfah_seed="provider_unavailable" if manifest.seed is None else manifest.seed,
            dfah_request_parameters_sha256=content_hash(manifest.request_parameters),
            dfah_wire_attestation="the request that each replay reported matches the manifest",
            dfah_replay_design=canonical_json(design).decode(),
        ),
    }
