"""Tells one run from a trace that holds a whole session, or several conversations."""

from itertools import pairwise

from dfah_tracing import ends
from dfah_tracing.model_spans import ModelSpan
from dfah_tracing.spans import Span
from dfah_tracing.tool_spans import is_paused
from dfah_tracing.tree import Tree, encloses, is_agent_run


def is_one_run(roots: list[Span]) -> bool:
    """Whether a framework vouches for it. Any later message from "the user" is then its own."""
    return bool(roots) and all(
        is_agent_run(root) or ends.user_messages(root, None) for root in roots
    )


def pauses(tree: Tree, roots: list[Span]) -> int:
    """How many of the roots only resume the one before them."""
    paused = [span for span in tree.spans if is_paused(span)] if len(roots) > 1 else []
    return sum(
        any(encloses(before, span) for span in paused) and not ends.user_messages(root, None)
        for before, root in pairwise(roots)
    )


def are_several(turns: list[ModelSpan]) -> bool:
    """Whether the same instructions were followed by different first words of the user."""
    openings = {
        (turn.system_text, turn.user_texts[0])
        for turn in turns
        if not turn.is_cut and turn.user_texts and turn.user_texts[0] is not None
    }
    return len(openings) > len({system for system, _ in openings})


def last_start(turns: list[ModelSpan]) -> int | None:
    """When the user last spoke again after an answer, if that happened."""
    for before, turn in reversed(list(pairwise(turns))):
        earlier, said = before.user_texts, turn.user_texts
        has_grown = len(said) > len(earlier) and said[: len(earlier)] == earlier
        if earlier and has_grown and not before.open_requests:
            return before.span.end_ns
    return None
