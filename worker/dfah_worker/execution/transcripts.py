"""Writes down everything that an episode said and did, for a plan that asks for it."""

import json
from collections.abc import Sequence
from typing import Any

from dfah_protocol.canonical import to_plain
from dfah_protocol.formats.base import as_stored
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.formats.transcript import (
    TRANSCRIPT_FORMAT,
    Transcript,
    TranscriptCall,
    TranscriptTurn,
)
from dfah_protocol.log import log
from dfah_protocol.records.episode import AgentResult
from dfah_protocol.redaction import redact
from dfah_worker.agents.conversation import PlayedTurn
from dfah_worker.execution.jobs import Job
from dfah_worker.tools.exchanges import ToolExchange


def transcript_of(
    job: Job,
    outcome: Outcome,
    result: AgentResult | None,
    exchanges: Sequence[ToolExchange] | None,
    turns: Sequence[PlayedTurn],
    messages: list[Any] | None,
) -> bytes | None:
    transcript = Transcript(
        format=TRANSCRIPT_FORMAT,
        case_id=job.case.effective_case_id,
        replay=job.replay_index,
        attempt=job.attempt.number,
        status=outcome.status,
        error_kind=outcome.error_kind,
        input=job.case.turns or job.case.input,
        tool_calls=None if exchanges is None else [as_stored(e, TranscriptCall) for e in exchanges],
        messages=messages,
        output_text=None if result is None else result.output_text,
        history=job.case.history,
        turns=tuple(TranscriptTurn(*turn) for turn in turns),
    )
    try:
        text = json.dumps(redact(to_plain(transcript)), indent=1, ensure_ascii=False)
    except (ValueError, RecursionError) as error:
        log.warning("transcript_lost", case=job.case.effective_case_id, cause=str(error))
        return None
    # Half of a surrogate pair comes out as its JSON escape.
    return f"{text}\n".encode(errors="backslashreplace")
