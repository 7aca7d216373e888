"""Tells one run from several, and finds where the turns of a session begin."""

from bisect import bisect_right
from itertools import pairwise

from dfah_tracing import ends
from dfah_tracing.model_spans import ModelSpan
from dfah_tracing.spans import Span
from dfah_tracing.tool_spans import is_paused
from dfah_tracing.tree import Tree, agent_name, encloses, is_agent_run

# How many model calls back a conversation is looked for. The others are side calls.
_MOST_SIDE_CALLS = 16


def is_one_run(roots: list[Span]) -> bool:
    """Whether a framework vouches for it. Any later message from "the user" is then its own."""
    return bool(roots) and all(
        is_agent_run(root) or ends.user_messages(root, None) for root in roots
    )


def resuming(tree: Tree, roots: list[Span]) -> list[Span]:
    """The roots that only resume the one before them."""
    paused = [span for span in tree.spans if is_paused(span)] if len(roots) > 1 else []
    return [
        root
        for before, root in pairwise(roots)
        if any(encloses(before, span) for span in paused) and not ends.user_messages(root, None)
    ]


def are_several(turns: list[ModelSpan]) -> bool:
    """Whether the same instructions were followed by different first words of the user."""
    openings = {
        (turn.system_text, turn.user_texts[0])
        for turn in turns
        if not turn.is_cut and turn.user_texts and turn.user_texts[0] is not None
    }
    return len(openings) > len({system for system, _ in openings})


def continues(before: ModelSpan, turn: ModelSpan) -> bool:
    """Whether the user spoke again after an answer. The oldest messages may have been dropped."""
    earlier, said = before.user_texts, turn.user_texts
    return bool(earlier) and said != earlier and earlier[-1] in said[:-1]


def starts_by_root(tree: Tree, roots: list[Span], turns: list[ModelSpan]) -> list[int] | None:
    """When each later turn begins, where the agent is run again for each.

    None if the runs are not one conversation.
    """
    resumed = set(map(id, resuming(tree, roots)))
    starts = []
    for before, root in pairwise(roots):
        is_same_agent = (root.name, agent_name(root)) == (roots[0].name, agent_name(roots[0]))
        if is_same_agent and id(root) not in resumed:
            if (start := _boundary(tree, before, root)) is None:
                return None
            starts.append(start)
    of_turn: list[list[ModelSpan]] = [[] for _ in range(len(starts) + 1)]
    for turn in turns:
        of_turn[bisect_right(starts, turn.span.start_ns)].append(turn)
    # A turn that failed may be missing from the next one's history.
    for at in range(1, len(of_turn)):
        earlier = [each for some in of_turn[max(0, at - 3) : at] for each in some]
        if of_turn[at] and not any(continues(a, b) for a in earlier for b in of_turn[at]):
            return None
    return starts


def starts_by_message(tree: Tree, turns: list[ModelSpan]) -> list[int] | None:
    """When each later turn begins, where only the model's calls show it.

    None if a call between two turns, such as a guard's, could belong to either.
    """
    starts, agents, first = [], set(), 0
    for at, turn in enumerate(turns):
        # The next agent of a pipeline is handed the work so far as the user's words.
        is_next_agent = agent_name(turn.span) not in agents
        agents.add(agent_name(turn.span))
        recent = range(at - 1, max(first, at - _MOST_SIDE_CALLS) - 1, -1)
        said = turn.user_texts
        same = (n for n in recent if turns[n].user_texts == said or continues(turns[n], turn))
        found = next(same, None)
        if found is None or is_next_agent:
            continue
        before = turns[found]
        if before.open_requests or not continues(before, turn):
            continue
        ours, theirs = _apart(tree, before.span, turn.span)
        between = [each.span for each in turns[found + 1 : at]]
        is_placed = all(encloses(ours, each) or encloses(theirs, each) for each in between)
        if not is_placed or (start := _boundary(tree, before.span, turn.span)) is None:
            return None
        starts.append(start)
        first = at - sum(each.start_ns >= start for each in between)
    return starts


def _apart(tree: Tree, one: Span, other: Span) -> tuple[Span, Span]:
    """Of each, the outermost span around it that is not around the other."""
    lines = [[span, *tree.ancestors(span)] for span in (one, other)]
    shared = set(map(id, lines[0][1:])) & set(map(id, lines[1][1:]))
    ours, theirs = ([span for span in line if id(span) not in shared][-1] for line in lines)
    return ours, theirs


def _boundary(tree: Tree, before: Span, after: Span) -> int | None:
    """None if the later one began while the earlier was still at work."""
    ours, theirs = _apart(tree, before, after)
    if after.start_ns < before.end_ns and encloses(before, after):
        return None
    # The span of a stream may end after the next has begun.
    return max(min(ours.end_ns, theirs.start_ns), before.start_ns + 1)


def split(tree: Tree, starts: list[int], work: list[Span]) -> list[list[Span]]:
    """The spans of each turn. A span around several turns, as the session's is, is in none."""
    turn_under: dict[int, set[int]] = {}
    for span in work:
        for around in tree.ancestors(span):
            turn_under.setdefault(id(around), set()).add(bisect_right(starts, span.start_ns))
    parts: list[list[Span]] = [[] for _ in range(len(starts) + 1)]
    for span in tree.spans:
        if len(turn_under.get(id(span), ())) < 2:
            parts[bisect_right(starts, span.start_ns)].append(span)
    return parts
