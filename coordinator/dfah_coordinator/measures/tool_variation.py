"""Which tools the replays of a case skip, repeat or reorder."""

from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

from dfah_coordinator.measures.groups import Group

_Path = tuple[str, ...]


@dataclass(frozen=True)
class ToolVariation:
    """Counts of eligible cases. `cases` are those in which any replay called the tool."""

    tool: str
    cases: int
    skipped: int
    repeated: int
    reordered: int


def numbered(path: _Path) -> list[tuple[str, int]]:
    """Each call, as its tool and how often that tool has been called so far."""
    seen: Counter[str] = Counter()
    calls = []
    for tool in path:
        seen[tool] += 1
        calls.append((tool, seen[tool]))
    return calls


def _moved(longer: _Path, shorter: _Path) -> set[str]:
    remaining = iter(longer)
    if all(tool in remaining for tool in shorter):
        return set()
    ours, theirs = numbered(longer), numbered(shorter)
    common, moved = set(ours) & set(theirs), set()
    # Matched both ways, so that a swap counts for both of its tools.
    for one, other in ((ours, theirs), (theirs, ours)):
        blocks = SequenceMatcher(None, one, other, False).get_matching_blocks()
        moved |= common - {call for at, _, size in blocks for call in one[at : at + size]}
    return {tool for tool, _ in moved}


@lru_cache(maxsize=4096)
def variations_of(paths: frozenset[_Path]) -> tuple[tuple[str, str], ...]:
    """Pairs of a tool and a field of ToolVariation."""
    longest, *others = sorted(paths, key=lambda path: (-len(path), path))
    counts = [Counter(path) for path in paths]
    found = {(tool, "reordered") for path in others for tool in _moved(longest, path)}
    for tool in set().union(*paths):
        calls = {count[tool] for count in counts}
        found.add((tool, "cases"))
        if 0 in calls:
            found.add((tool, "skipped"))
        if len(calls - {0}) > 1:
            found.add((tool, "repeated"))
    return tuple(found)


class ToolVariations:
    """An observer."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def __call__(self, group: Group) -> None:
        if group.report is not None:
            paths = frozenset([each.tool_names for each in group.replays if each])
            self._counts.update(variations_of(paths))

    def varying(self) -> list[ToolVariation]:
        """The tools whose use varied, those that varied most often first."""
        counts = self._counts
        variations = [
            ToolVariation(
                tool, *(counts[tool, n] for n in ("cases", "skipped", "repeated", "reordered"))
            )
            for tool in {tool for tool, variation in counts if variation != "cases"}
        ]
        return sorted(variations, key=lambda h: (-h.skipped - h.repeated - h.reordered, h.tool))
