"""The words for two transcripts side by side, in the terminal and in the console."""

from dfah_coordinator.measures.dialogue import Entry, Part
from dfah_coordinator.measures.side_by_side import SideBySide, Source

_LABELS = {
    Part.INSTRUCTIONS: "Instructions",
    Part.USER: "User",
    Part.TEXT: "Model",
    Part.CALL: "Call of",
    Part.RESULT: "Result of",
    Part.ANSWER: "Answer",
    Part.ERROR: "Failed",
}
_SOURCES = {
    Source.REQUEST: "The replays were given different instructions or messages.",
    Source.MODEL: "The model was sent the same messages, and answered differently.",
    Source.TOOL: "The same call gave different results.",
    Source.AGENT: "With the same input and results, the agent went on differently.",
    Source.ERROR: "The replays are the same until one of them fails.",
}
_PARTLY_SHOWN = (
    "The transcripts look the same{}, but do not show everything, such as an image or a tool's "
    "result. The replays may have parted there."
)
_NO_MESSAGES = (
    "The model's messages were not kept, so only the input, the calls and the answer are shown. "
    "An adapter keeps them with context.keep_messages."
)


def label(entry: Entry) -> str:
    if entry.part not in (Part.CALL, Part.RESULT):
        return _LABELS[entry.part]
    return f"{'Error from' if entry.failed else _LABELS[entry.part]} {entry.tool or 'a tool'}"


def explanation(pair: SideBySide) -> list[str]:
    said = ["The transcripts are the same." if pair.source is None else _SOURCES[pair.source]]
    if not all(row.left is None or row.left.is_whole for row in pair.rows[: pair.first_difference]):
        said = [_PARTLY_SHOWN.format(" up to the first difference" if pair.source else "")]
    if pair.first_different_call not in (None, pair.first_difference):
        said.append("Their calls first differ further on.")
    return said if pair.has_messages else [*said, _NO_MESSAGES]
