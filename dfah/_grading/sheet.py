"""A sheet of answers for graders, in an order and under names that hide the variant."""

import csv
import io
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from dfah._export.tables import as_text_cell
from dfah._grading.played import PlayedRun
from dfah_protocol.conversations import as_text
from dfah_protocol.formats.transcript import Transcript
from dfah_protocol.wording import counted
from dfah_worker.answers.reasoning import without_reasoning

# Excel holds 32,767 UTF-16 units in a cell, and spills the rest into the next row.
_LONGEST_CELL = 32_000


class Sheet(NamedTuple):
    text: str
    rows: int
    warnings: list[str]


def _numbered(parts: Sequence[Any]) -> str:
    return "\n\n".join(f"Turn {n}: {as_text(part)}" for n, part in enumerate(parts, 1))


def _content(transcript: Transcript, with_tool_calls: bool) -> list[str]:
    question, answer = as_text(transcript.input), without_reasoning(transcript.output_text or "")
    if len(turns := transcript.turns) > 1:
        question = _numbered([turn.input for turn in turns])
        answer = _numbered([turn.output_text for turn in turns])
    question = "\n\n".join([*map(as_text, transcript.history), question])
    calls = "\n".join(
        f"{call.name}({as_text(call.arguments)}): {call.error_message or as_text(call.result)}"
        for call in transcript.tool_calls or ()
    )
    calls = "not observed" if transcript.tool_calls is None else calls
    return [question, calls, answer] if with_tool_calls else [question, answer]


def _fitted(text: str) -> str:
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _LONGEST_CELL:
        return text
    return f"{units[: 2 * _LONGEST_CELL].decode('utf-16-le', errors='ignore')} [cut short]"


async def grading_sheet(
    runs: Sequence[PlayedRun], criteria: Sequence[str], tasks: Sequence[str], with_tool_calls: bool
) -> Sheet:
    rows, unanswered, missing, cut = [], 0, 0, 0
    for run in runs:
        run.require_transcripts()
        for episode in run.episodes():
            if tasks and episode.task not in tasks:
                continue
            if not episode.was_answered:
                unanswered += 1
            elif (transcript := await run.transcript(episode)) is None:
                missing += 1
            else:
                whole = list(map(as_text_cell, _content(transcript, with_tool_calls)))
                cut += (cells := list(map(_fitted, whole))) != whole
                rows.append([episode.code, *cells, *[""] * len(criteria), ""])
    # The codes are hashes, so their order is a shuffle that is the same every time.
    rows.sort(key=itemgetter(0))
    content = ["question", "tool_calls", "answer"] if with_tool_calls else ["question", "answer"]
    text = io.StringIO()
    csv.writer(text).writerows([["item", *content, *criteria, "note"], *rows])
    troubles = (
        (unanswered, "left out {}, which failed with no answer"),
        (missing, "left out {} with no transcript"),
        (cut, f"cut a text of {{}} to the {_LONGEST_CELL:,} characters that a cell holds"),
    )
    warnings = [words.format(counted(count, "episode")) for count, words in troubles if count]
    return Sheet(text.getvalue(), len(rows), warnings)
