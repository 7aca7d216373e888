"""A transcript as a flat list of what was said and done, whatever form its messages have."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from msgspec import UNSET

from dfah_protocol.formats.transcript import Transcript, TranscriptCall
from dfah_tracing.blocks import ToolResponse
from dfah_tracing.messages import read_message
from dfah_tracing.model_turns import shown_texts
from dfah_tracing.pairs import Pair, paired

NOT_SHOWN = "[not shown]"
# What `shown_texts` puts in place of an image or a block of an unknown kind.
_NOTE = re.compile(r"^\[[a-zA-Z][\w ,.-]*\]$", re.MULTILINE)


class Part(StrEnum):
    INSTRUCTIONS = auto()
    USER = auto()
    # What the model wrote.
    TEXT = auto()
    CALL = auto()
    RESULT = auto()
    # What the agent returned, where that is not what the model last wrote.
    ANSWER = auto()
    # Why the episode failed.
    ERROR = auto()


@dataclass(frozen=True)
class Entry:
    """`text` holds the arguments of a call, and anything else that is no text, as JSON."""

    part: Part
    text: str
    tool: str | None = None
    failed: bool = False

    @property
    def is_whole(self) -> bool:
        """If not, two entries that look the same may have differed."""
        return _NOTE.search(self.text) is None


_PART_OF_ROLE = {"system": Part.INSTRUCTIONS, "assistant": Part.TEXT}


def has_messages(transcript: Transcript) -> bool:
    return isinstance(transcript.messages, list) and bool(transcript.messages)


def dialogue_of(transcript: Transcript) -> list[Entry]:
    """Without the ids of calls, which are new in every replay."""
    entries = list(_of_messages(transcript.messages) if has_messages(transcript) else ())
    entries = entries or list(_of_calls(transcript))
    answer = (transcript.output_text or "").strip()
    if answer and not any(each.text.strip() == answer for each in entries[-1:]):
        entries.append(Entry(Part.ANSWER, answer))
    if transcript.error_kind:
        entries.append(Entry(Part.ERROR, transcript.error_kind, failed=True))
    return entries


def _text(value: Any) -> str:
    if value is UNSET:
        return NOT_SHOWN
    return (
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
    )


def _of_messages(listed: Sequence[Any]) -> Iterator[Entry]:
    messages = [read_message(each) for each in listed]
    pairs = {id(pair.response): (at, pair) for at, pair in enumerate(paired(messages))}
    results: list[tuple[int, Pair]] = []

    def in_order_of_calls() -> Iterator[Entry]:
        # Parallel calls end in any order, which says nothing about the agent.
        for _, pair in sorted(results, key=lambda each: each[0]):
            assert pair.response is not None
            yield _result(pair.response, pair.request.name if pair.request else None)
        results.clear()

    for message in messages:
        own = [pairs[id(each)] for each in message.responses]
        results += [] if message.requests else own
        if (texts := shown_texts(message)) or message.requests:
            yield from in_order_of_calls()
        if text := "\n".join(texts):
            yield Entry(_PART_OF_ROLE.get(message.role, Part.USER), text)
        for call in message.requests:
            yield Entry(
                Part.CALL, _text(UNSET if call.arguments is None else call.arguments), call.name
            )
        results += own if message.requests else []
    yield from in_order_of_calls()


def _result(response: ToolResponse, tool: str | None) -> Entry:
    return Entry(Part.RESULT, _text(response.result), tool or response.name, bool(response.failed))


def _of_calls(transcript: Transcript) -> Iterator[Entry]:
    """What is known of an agent that showed no messages."""
    yield from _of_messages(transcript.history)
    calls, made = transcript.tool_calls or [], 0
    turns = transcript.turns
    for turn in turns:
        yield Entry(Part.USER, _text(turn.input))
        yield from _made(calls[made : turn.calls_so_far])
        yield Entry(Part.ANSWER, turn.output_text)
        made = turn.calls_so_far
    if not turns:
        yield Entry(Part.USER, _text(transcript.input))
    yield from _made(calls[made:])


def _made(calls: Sequence[TranscriptCall]) -> Iterator[Entry]:
    for call in calls:
        yield Entry(Part.CALL, _text(call.arguments), call.name)
        told = call.error_message or call.error if call.result is None else None
        yield Entry(Part.RESULT, told or _text(call.result), call.name, call.error is not None)
