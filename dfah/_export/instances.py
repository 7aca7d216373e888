"""The instance records: one row for each episode, with hashes in place of content."""

import json
from hashlib import sha256
from typing import IO, Any

from dfah._export.aggregate import RETENTION, details
from dfah._export.layout import PROFILE, Layout
from dfah_coordinator.measures.eligibility import episode_reasons
from dfah_coordinator.measures.groups import Group
from dfah_protocol.canonical import content_hash
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.records.episode import episode_id
from dfah_protocol.records.report import ReportRecord
from dfah_protocol.states import ChannelState, EpisodeStatus

# ASCII, because some readers of JSON lines also break a line at U+2028.
encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


class InstanceWriter:
    """An observer that writes each group's rows as it goes by."""

    def __init__(
        self, file: IO[bytes], report: ReportRecord, layout: Layout, *, is_imported: bool
    ) -> None:
        self._is_imported = is_imported
        self.rows = 0
        self.digest = sha256()
        self._file = file
        self._manifest_hash = report.manifest.hash
        self._shared = {
            "schema_version": layout.instance_schema,
            "evaluation_id": layout.evaluation_id,
            "model_id": layout.model_id,
            "evaluation_name": f"{report.suite_id}: Eligible episode fraction",
            "evaluation_result_id": RETENTION,
            "interaction_type": "agentic",
            "output": None,
        }
        self._metadata = details(
            dfah_export_profile=PROFILE,
            dfah_input_redacted=True,
            dfah_evaluation_semantics="replay_group_retention_not_decision_correctness",
            dfah_report_id=report.report_id,
            dfah_manifest_sha256=self._manifest_hash,
            dfah_suite_version=report.suite_version,
            dfah_evidence_channel=ChannelState.UNAVAILABLE,
        )

    def __call__(self, group: Group) -> None:
        withheld = {
            "raw": f"[DFAH input withheld; artifact_case_id={group.case_id}]",
            "reference": [],
        }
        case = self._shared | {
            "input": withheld | {"formatted": None, "choices": None},
            "sample_hash": content_hash(withheld),
        }
        for index, outcome in enumerate(group.replays):
            if outcome is not None:
                line = encode(case | self._replay(group, index, outcome)).encode() + b"\n"
                self._file.write(line)
                self.digest.update(line)
                self.rows += 1

    def _replay(self, group: Group, index: int, outcome: Outcome) -> dict[str, Any]:
        is_eligible = group.report is not None
        strategy = "strict_marker" if outcome.decision else "none"
        calls = _tool_calls(outcome, episode_id(self._manifest_hash, group.case_id, index))
        empty_turn = {"turn_idx": 0, "content": None, "reasoning_trace": None, "tool_call_id": None}
        answer = {
            "turn_idx": 0,
            "source": "dfah.parse_provenance",
            "extracted_value": outcome.decision or f"[no decision: {outcome.status}]",
            "extraction_method": strategy,
            "is_terminal": True,
        }
        place = details(
            dfah_replay_group_id=f"{self._manifest_hash}:{group.case_id}",
            dfah_task=group.task,
            dfah_replay_index=index,
            dfah_replay_group_eligible=is_eligible,
            dfah_parse_strategy=strategy,
        )
        return {
            "sample_id": f"{group.case_id}/replay-{index}",
            "messages": [empty_turn | {"role": "assistant", "tool_calls": calls}],
            "answer_attribution": [answer],
            "evaluation": {
                "score": float(is_eligible),
                "is_correct": is_eligible,
                "num_turns": 1,
                "tool_calls_count": len(calls),
            },
            "token_usage": _token_usage(outcome),
            "performance": _performance(outcome, self._is_imported),
            "error": outcome.error_kind,
            "metadata": self._metadata | place | _capture(outcome),
        }


def _tool_calls(outcome: Outcome, identity: str) -> list[dict[str, Any]]:
    own_ids = outcome.extras and outcome.extras.call_ids
    return [
        {
            "id": (own_ids[n] or f"{identity}-tool-{n}") if own_ids else f"{identity}-{n:04d}",
            "name": step.name,
            "arguments": {
                "dfah_arguments_sha256": step.arguments_hash,
                "dfah_output_sha256": step.output_hash or "unavailable",
                "dfah_execution_state": step.execution_state,
                "dfah_result_state": step.result_state,
            },
        }
        for n, step in enumerate(outcome.steps())
    ]


def _token_usage(outcome: Outcome) -> dict[str, int | None] | None:
    if outcome.tokens is None:
        return None
    input_tokens, output_tokens, cached, reasoning = outcome.tokens
    return {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "total_tokens": input_tokens + output_tokens,
        "input_tokens_cache_write": None,
        "input_tokens_cache_read": cached,
        "reasoning_tokens": reasoning,
    }


def _performance(outcome: Outcome, is_imported: bool) -> dict[str, Any]:
    # An interrupted attempt has always been exported with 0, and readers may add it up.
    has_latency = outcome.is_timed or not is_imported
    cost = {"cost_usd": f"{outcome.cost_usd:.12g}"}
    return {
        "latency_ms": outcome.latency_us / 1000 if has_latency else None,
        "time_to_first_token_ms": None,
        "generation_time_ms": None,
        "additional_details": cost if outcome.cost_known else cost | {"cost_known": "false"},
    }


def _capture(outcome: Outcome) -> dict[str, str]:
    is_parsed = outcome.decision is not None
    reasons = episode_reasons(outcome.status, is_parsed, outcome.trajectory_state)
    decision = ChannelState.UNAVAILABLE
    if is_parsed and outcome.status is EpisodeStatus.VALID:
        decision = ChannelState.OBSERVED_NONEMPTY
    payload = outcome.payload_hash
    return details(
        dfah_episode_status=outcome.status,
        dfah_episode_capture_eligible=not reasons,
        dfah_episode_capture_eligibility_reasons=encode(reasons),
        dfah_decision_channel=decision,
        dfah_trajectory_channel=outcome.trajectory_state,
        dfah_parse_accepted=is_parsed,
        dfah_parse_fallback=not is_parsed,
        dfah_wire_payload_sha256=payload.hex() if payload else "unavailable",
    )
