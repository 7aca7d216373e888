"""Parses JSON as people write it: comments and trailing commas do no harm, repeated keys do."""

import json
import re
from pathlib import Path
from typing import Any

from dfah._files.text import TOO_DEEP, FileError, line_at, shown

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_KEY_OR_BRACE = re.compile(rf"({_STRING})(\s*+:)?|[{{}}]")


class RepeatedKey(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise RepeatedKey(key)
    return members


decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
_decode = decoder.decode


def _tidied(text: str) -> str:
    """Without comments and trailing commas, but with every line where it was."""
    for noise in (_COMMENT, _TRAILING_COMMA):
        text = noise.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    return text


def _second_use(text: str, key: str) -> int:
    seen_in_object = [False]
    for found in _KEY_OR_BRACE.finditer(text):
        if found[0] == "{":
            seen_in_object.append(False)
        elif found[0] == "}":
            seen_in_object.pop()
        elif found[2] and _decode(found[1]) == key:
            if seen_in_object[-1]:
                return found.start()
            seen_in_object[-1] = True
    return 0


def parse_json(path: Path, text: str, first_line: int = 1) -> Any:
    line: int | None = first_line if "\n" not in text.strip() else None
    try:
        try:
            return _decode(text)
        except json.JSONDecodeError:
            return _decode(text := _tidied(text))
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        line = first_line + error.lineno - 1
        cause = f"this is not valid JSON: {problem} at column {error.colno}"
    except RepeatedKey as repeated:
        line = first_line + line_at(text, _second_use(text, repeated.args[0])) - 1
        cause = f"the key {shown(repeated.args[0])} is given twice; keep one"
    except RecursionError:
        cause = TOO_DEEP
    except ValueError:
        cause = "a number has too many digits; quote it"
    raise FileError(path, line, cause)
