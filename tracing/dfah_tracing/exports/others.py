"""Says what a file seems to be, when it is none of the exports that are read."""

import re
from typing import Any

_REPEATS = "which `dfah import` reads"
# The keys that give each away. The first that fits is believed.
_BY_KEYS = (
    ("resourceLogs", "a file of OTLP logs, which holds no spans"),
    ("resourceMetrics", "a file of OTLP metrics, which holds no spans"),
    ("localEndpoint", "a Zipkin export"),
    ("run_type", "a LangSmith export"),
    ("context span_kind", "a Phoenix export"),
    ("context.span_id", "a Phoenix export"),
    ("info data", "an MLflow trace"),
    ("span_attributes span_name", "spans from TRAIL or a ClickHouse table"),
    ("span_attributes span_parents", "a Braintrust export"),
    ("spans final_output", "an any-agent trace"),
    ("span_data", "the OpenAI Agents SDK's own trace format"),
    ("traceEvents", "a Chrome trace"),
    ("traceID rootServiceName", "the result of a Tempo search, which lists traces without spans"),
    ("schema data", "a Grafana data frame"),
    ("id timestamp sessionId", "a list of Langfuse traces without their observations"),
    ("id timestamp session_id", "a list of Langfuse traces without their observations"),
    ("traj", f"a tau-bench log, {_REPEATS}"),
    ("simulations", f"a tau2-bench log, {_REPEATS}"),
    ("eval samples", f"an Inspect log, {_REPEATS}"),
    ("replay", f"a log of repeated runs, {_REPEATS}"),
    ("suite_id", "a suite"),
    ("eval_cases", "an ADK evaluation set"),
    ("messages", "a chat transcript"),
    ("role", "a chat transcript"),
)
_BY_START = (
    (rb"PK\x03\x04", f"a zip archive, or an Inspect log, {_REPEATS}"),
    (rb"PAR1", "a Parquet file"),
    (rb"SQLite format", "an SQLite database"),
    (rb"\s*<", "an HTML or XML page"),
    (rb"version https://git-lfs", "a Git LFS pointer, not the file itself"),
    (rb"\s*\{\s*\n\s*(resource|traceId): ", "what the Node.js console exporter prints"),
    (rb"(?s).{0,500}(ResourceSpans #|Span #)\d", "what the Collector's debug exporter prints"),
    (rb"\s*\[?\s*\{\s*'", "Python's repr of some values, not JSON"),
    (rb"([^\n\x00-\x08,;\t]*[,;\t]){2}[^\n\x00-\x08]*\n", "a CSV table"),
    (rb"[^\x00-\x08\x0e-\x1a]+\Z", "plain text"),
)


def json_kind(value: Any) -> str | None:
    if not isinstance(value, dict):
        return None
    if value.get("errors") and not value.get("data"):
        return "an API's error in place of a trace"
    return next((kind for keys, kind in _BY_KEYS if set(keys.split()) <= value.keys()), None)


def file_kind(data: bytes) -> str | None:
    return next((kind for start, kind in _BY_START if re.match(start, data[:2000])), None)
