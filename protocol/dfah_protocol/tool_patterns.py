"""Patterns that choose tools by name, such as `book_*`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache


def tool_patterns(given: Iterable[str]) -> tuple[str, ...]:
    """Each once and in order. Any of those given may be several, with commas between them."""
    patterns = (pattern.strip() for each in given for pattern in each.split(","))
    if not (found := tuple(dict.fromkeys(filter(None, patterns)))):
        raise ValueError("name at least one tool or pattern, as in 'book_*,cancel_*'")
    return found


@lru_cache(maxsize=65536)
def is_chosen(tool: str, patterns: tuple[str, ...]) -> bool:
    # A name may itself hold the brackets that a pattern reads as a choice of characters.
    return any(tool == pattern or fnmatchcase(tool, pattern) for pattern in patterns)
