"""Reads a run's transcripts. They are no evidence, so any of them may have been deleted."""

import json

import msgspec

from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.base import require_format
from dfah_protocol.formats.transcript import TRANSCRIPT_FORMAT, Transcript
from dfah_storage.store import Store


async def read_transcript(
    run: Store, key: str, *, remedy: str = "delete it, which leaves the evidence whole"
) -> Transcript | None:
    if (stored := await run.get(key)) is None:
        return None
    try:
        # An answer may hold half of a surrogate pair, which msgspec refuses. It becomes a "?".
        whole = json.dumps(json.loads(stored), ensure_ascii=False).encode(errors="replace")
        require_format(f"{run.url}/{key}", whole, TRANSCRIPT_FORMAT)
        return msgspec.json.decode(whole, type=Transcript)
    except (ValueError, RecursionError):
        raise ArtifactError(f"{run.url}/{key} is damaged; {remedy}") from None
