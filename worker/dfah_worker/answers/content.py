"""Finds the text in what an agent returned: a string, content blocks, or a message of them."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_TEXT_BLOCKS = ("text", "output_text")
# Blocks that are known to hold no part of the answer, by their type or their only key.
_OTHER_BLOCK = re.compile(
    r"reasoning|thinking|thought|tool_?(use|call|result)|_call$|function_?(call|response)"
    r"|_result$|refusal|image|citation",
    re.IGNORECASE,
)
_MARKER_FIRST = re.compile(r"[ *_`#]{0,8}(?:DECISION|ANSWER|```)")
_MARKER_LAST = re.compile(r"DECISION[ *_`]*:[ *_`]*\w+[*_`.]*\Z")
_SENTENCE = re.compile(r"[A-Z][a-z ]")
_FENCE = re.compile(r"```(?:json\w?)?\s*+(\{(?:[^`]|`(?!``))*+)```", re.IGNORECASE)


def member(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def answer_text(answer: object) -> str | None:
    """Plain text, with no reasoning block. None if there is a part that is not understood."""
    if member(answer, "role") in ("assistant", "model") or member(answer, "type") == "ai":
        answer = member(answer, "parts") or member(answer, "content")
    if isinstance(answer, str):
        return str.__str__(answer)
    if not isinstance(answer, (list, tuple)):
        return None
    # A list of bare strings is more likely several answers than the pieces of one.
    if answer and all(isinstance(block, str) for block in answer):
        return "\n".join(answer)
    pieces: list[str] = []
    for block in answer:
        if (text := _block_text(block)) is None:
            return None
        # Providers split a sentence at each citation, so blocks are not always lines.
        ends_marker = (
            pieces and _SENTENCE.match(text) and _MARKER_LAST.search("".join(pieces[-4:])[-200:])
        )
        pieces.append(
            f"\n{text}" if pieces and (ends_marker or _MARKER_FIRST.match(text)) else text
        )
    return "".join(pieces)


def _block_text(block: object) -> str | None:
    if isinstance(block, str):
        return block
    kind = member(block, "type") or member(block, "part_kind")
    if member(block, "thought") is True or _OTHER_BLOCK.search(str(kind)):
        return "\n"
    if member(block, "phase") == "commentary":
        return "\n"
    if kind == "message" and member(block, "role") == "assistant":
        return answer_text(block)
    if kind is None or kind in _TEXT_BLOCKS:
        text = member(block, "text")
        if isinstance(text := member(block, "content") if kind and text is None else text, str):
            return text
    if (
        kind is None
        and isinstance(block, Mapping)
        and any(map(_OTHER_BLOCK.search, map(str, block)))
    ):
        return "\n"
    return None


def json_fields(text: str) -> Iterator[tuple[str, object]]:
    """The fields of the JSON object that text is, or has in code fences. Numbers stay text."""
    whole = text.strip()
    for source in [whole] if whole.startswith("{") else _FENCE.findall(text):
        try:
            # As pairs, so that a field that is given twice is seen twice.
            pairs = json.loads(
                source, object_pairs_hook=tuple, parse_float=str, parse_int=str, strict=False
            )
        except (ValueError, RecursionError):
            continue
        yield from ((name.lower(), value) for name, value in pairs)
