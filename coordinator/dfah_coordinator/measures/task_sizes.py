"""Finds tasks that distort a measure. Every task has the same weight, however few its cases."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping

_FEWEST_CASES = 10
_OUTWEIGHED_WHEN_SMALL = 5
_OUTWEIGHED_AT_ANY_SIZE = 20


def too_small(sizes: Mapping[str, int]) -> list[str]:
    """The tasks whose few cases would drown the evidence of a much larger one."""
    most = max(sizes.values(), default=0)
    return sorted(
        task
        for task, size in sizes.items()
        if size < _FEWEST_CASES and size * _OUTWEIGHED_WHEN_SMALL <= most
    )


def lopsided(sizes: Mapping[str, int]) -> list[str]:
    """The tasks in which a case weighs far more than in the largest task, the smallest first."""
    most = max(sizes.values(), default=0)
    outweighed = (task for task, size in sizes.items() if size * _OUTWEIGHED_AT_ANY_SIZE <= most)
    return sorted({*too_small(sizes), *outweighed}, key=lambda task: (sizes[task], task))


def _plain_name(task: str) -> str:
    letters = unicodedata.normalize("NFKD", task).casefold()
    kept = "".join(each for each in letters if each.isalnum() or each in "+<>=")
    return kept.removesuffix("s") or task


def look_alikes(sizes: Mapping[str, int]) -> list[list[str]]:
    """Names that differ only in case, accents, spaces, punctuation or a final s, largest first."""
    named = defaultdict(list)
    for task in sorted(sizes, key=lambda task: (-sizes[task], task)):
        named[_plain_name(task)].append(task)
    return [tasks for tasks in named.values() if len(tasks) > 1]
