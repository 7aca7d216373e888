"""The values behind a case's hashed answers, read again from its transcripts."""

from collections.abc import Iterable
from contextlib import suppress

from dfah._pages.text import is_value
from dfah_coordinator.measures.groups import Group
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.plan import Design
from dfah_storage import keys
from dfah_storage.store import Store
from dfah_storage.transcripts import read_transcript

# By case, and then by the hash that the evidence holds.
AnswerValues = dict[str, dict[str, str]]


async def read_answer_values(run: Store, design: Design, groups: Iterable[Group]) -> AnswerValues:
    """A value whose transcript is gone, damaged or edited is left out."""
    found: AnswerValues = {}
    if not design.transcripts:
        return found
    from dfah_worker.answers.values import value_behind  # Slow to import, and rarely needed.

    for group in groups:
        values = found[group.case_id] = {}
        for outcome in filter(None, group.replays):
            if (decision := outcome.decision) and is_value(decision) and decision not in values:
                with suppress(ArtifactError):
                    transcript = await read_transcript(run, keys.transcript(outcome.attempt))
                    if transcript and (
                        text := value_behind(decision, transcript.output_text or "")
                    ):
                        values[decision] = text
    return found
