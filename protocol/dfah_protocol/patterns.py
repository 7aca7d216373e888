"""Lets a schema's pattern be written as in Python.

JSON Schema takes JavaScript's patterns. Tool schemas often come from Python annotations, where
`\\w` matches a letter of any script and some things are spelt differently.
"""

import re

_WORD = r"\p{L}\p{N}_"
_TOKEN = re.compile(
    r"\\[pPu]\{[^{}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]|\(\?P<|\(\?P=\w+\)|\(\?#[^)]*\)"
    r"|\{(?:\d+|\d*,\d*)\}|[{}]",
    re.DOTALL,
)
_IN_CLASS = re.compile(r"\\?.", re.DOTALL)
_CLASSES = frozenset(rf"\{letter}" for letter in "wWdDsS")
_MEMBER_SPELLINGS = {r"\w": _WORD, r"\W": "", "]": r"\]", "[": r"\[", "^": r"\^"}
_SPELLINGS = {
    r"\w": f"[{_WORD}]",
    r"\W": f"[^{_WORD}]",
    r"\Z": "$",
    "(?P<": "(?<",
    "{": r"\{",
    "}": r"\}",
}


def for_validator(pattern: str) -> str:
    return _TOKEN.sub(_respelt, pattern)


def _respelt(match: re.Match[str]) -> str:
    token = match[0]
    if token.startswith("["):
        return _respelt_class(token)
    if token.startswith("(?P="):
        return rf"\k<{token[4:-1]}>"
    if token.startswith("(?#"):
        return ""
    return "{0" + token[1:] if token.startswith("{,") else _SPELLINGS.get(token, token)


def _respelt_class(token: str) -> str:
    is_negated = token.startswith("[^")
    members = _IN_CLASS.findall(token[1 + is_negated : -1])
    listed = ""
    for at, member in enumerate(members):
        # A hyphen beside a class of characters is itself, and no range.
        is_plain_hyphen = member == "-" and not _CLASSES.isdisjoint(
            members[max(0, at - 1) : at + 2]
        )
        listed += r"\-" if is_plain_hyphen else _MEMBER_SPELLINGS.get(member, member)
    if r"\W" not in members:
        return f"[{'^' * is_negated}{listed}]"
    # Classes do not nest, so what is no letter is matched on its own.
    either = f"[^{_WORD}]|[{listed}]" if listed else f"[^{_WORD}]"
    return rf"(?:(?!{either})[\s\S])" if is_negated else f"(?:{either})"
