"""Short hashes of the parts of an episode's first request.

The hash of the whole request decides whether replays are comparable. These only say where they
differed, so two bytes each are enough, and too few to give any content away.
"""

from collections.abc import Iterable
from struct import Struct
from typing import Any
from zlib import crc32

import msgspec

from dfah_protocol.formats.pack import Outcome

# In their stored order, each with what to do when it differs between replays.
REMEDIES = {
    "model": "turn off fallbacks and routing between models, or replay each model on its own",
    "settings": (
        "give every replay the same settings, and keep seeds, ids and times that change out of "
        "the request's other fields"
    ),
    "instructions": (
        "keep clocks, random ids and other changing text out of the system prompt, or take them "
        "from the case"
    ),
    "input": (
        "build the first messages from the case alone, with no clock, random id, retrieved text "
        "or memory of an earlier replay"
    ),
    "tools": "offer the same tools, with the same descriptions and in the same order",
}
_LAYOUT = Struct(f">{len(REMEDIES)}H")
_encode = msgspec.json.Encoder(order="sorted").encode
# The names that the common APIs give these parts. Any other field counts as a setting.
_PART_OF_FIELD = {
    **dict.fromkeys(("model", "modelId"), "model"),
    **dict.fromkeys(
        ("system", "instructions", "system_prompt", "system_instruction", "systemInstruction"),
        "instructions",
    ),
    **dict.fromkeys(("messages", "input", "contents", "prompt", "case"), "input"),
    **dict.fromkeys(("tools", "functions", "toolConfig"), "tools"),
}
_INSTRUCTING_ROLES = ("system", "developer")
_MOST_RECENT = 1024
_recent: dict[str, bytes] = {}


def part_hashes(*, model: Any, settings: Any, instructions: Any, input: Any, tools: Any) -> bytes:
    """Each part is a plain JSON value, or None if it was not seen."""
    parts = (model, settings, instructions, input, tools)
    return _LAYOUT.pack(*[crc32(_encode(part)) & 0xFFFF for part in parts])


def payload_part_hashes(plain_payload: Any, payload_hash: str) -> bytes | None:
    """Of a request's body. The replays of a case send the same one, so the answer is kept."""
    if (hashes := _recent.get(payload_hash)) is None and type(plain_payload) is dict:
        if len(_recent) >= _MOST_RECENT:
            _recent.clear()
        hashes = _recent[payload_hash] = _split_and_hash(plain_payload)
    return hashes


def _split_and_hash(plain_payload: dict[str, Any]) -> bytes:
    parts: dict[str, dict[str, Any]] = {part: {} for part in REMEDIES}
    for name, value in plain_payload.items():
        part = _PART_OF_FIELD.get(name, "settings")
        if part == "input" and type(value) is list and any(map(_instructs, value)):
            parts["instructions"][name] = [each for each in value if _instructs(each)]
            value = [each for each in value if not _instructs(each)]
        parts[part][name] = value
    return part_hashes(**parts)


def _instructs(message: Any) -> bool:
    return type(message) is dict and message.get("role") in _INSTRUCTING_ROLES


def differing_parts(replays: Iterable[Outcome | None]) -> list[str]:
    """The parts that differ between a case's replays. Empty if the evidence does not say."""
    stored = {each.extras.request_parts for each in replays if each and each.extras}
    rows = [_LAYOUT.unpack(each) for each in stored if each and len(each) == _LAYOUT.size]
    return [part for at, part in enumerate(REMEDIES) if len({row[at] for row in rows}) > 1]
