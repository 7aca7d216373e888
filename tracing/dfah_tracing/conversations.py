"""Tells one run from a trace that holds a whole session, or several conversations."""

from itertools import pairwise

from dfah_tracing import ends
from dfah_tracing.model_spans import ModelSpan
from dfah_tracing.spans import Span
from dfah_tracing.tool_spans import is_paused
from dfah_tracing.tree import Tree, agent_name, encloses, is_agent_run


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
    start, agents = None, set()
    for before, turn in pairwise(turns):
        earlier, said = before.user_texts, turn.user_texts
        has_grown = len(said) > len(earlier) and said[: len(earlier)] == earlier
        # The next agent of a pipeline is handed the work so far as the user's words.
        agents.add(agent_name(before.span))
        is_next_agent = agent_name(turn.span) not in agents
        if earlier and has_grown and not before.open_requests and not is_next_agent:
            start = before.span.end_ns
    return start
