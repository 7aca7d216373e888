"""Fills the `${placeholders}` of an agent file. A value is never read as a template itself."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from dfah_protocol.conversations import as_text

_PLACEHOLDER = re.compile(r"\$\$\{|\$\{\s*([^{}]*?)\s*\}")
# A placeholder in capitals names a variable of the worker's environment.
VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")

Lookup = Callable[[str], Any]


def names_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield from (found[1] for found in _PLACEHOLDER.finditer(template) if found[1] is not None)
    elif isinstance(template, (dict, list)):
        for member in template.values() if isinstance(template, dict) else template:
            yield from names_in(member)


def filled_text(template: str, lookup: Lookup, escape: Callable[[str], str] = str) -> str:
    """`$${` stands for `${`."""
    return _PLACEHOLDER.sub(
        lambda found: "${" if found[1] is None else escape(as_text(lookup(found[1]))), template
    )


def partly_filled(template: str, values: Mapping[str, str]) -> str:
    """Any other placeholder stays as it is written."""
    return _PLACEHOLDER.sub(
        lambda found: "${" if found[1] is None else values.get(found[1], found[0]), template
    )


def filled(template: Any, lookup: Lookup) -> Any:
    """A text that is one placeholder and nothing else becomes its value, of whatever type."""
    if isinstance(template, dict):
        return {key: filled(member, lookup) for key, member in template.items()}
    if isinstance(template, list):
        return [filled(member, lookup) for member in template]
    if not isinstance(template, str):
        return template
    first = _PLACEHOLDER.match(template)
    if first and first[1] is not None and first.end() == len(template):
        return lookup(first[1])
    return filled_text(template, lookup)
