"""The facts that a case expects in its answers, and whether an answer states one."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

from dfah_protocol.records.suite import Case
from dfah_protocol.scores import EXPECTED_FACTS, RELATIVE_TOLERANCE, TOLERANCE
from dfah_worker.answers.numbers import numbers_in, thousands_joined, tidied
from dfah_worker.answers.quantities import Quantity, sole_quantity
from dfah_worker.scoring.expected import Expected, expected_number

_KEYS = ("turn", "fact", TOLERANCE, RELATIVE_TOLERANCE)
# A number and its unit. With other words, or a zero in front as in an id, a fact is a text.
_FIGURE = re.compile(r"[^\d\s]{0,4} ?(?!0\d)\d[\d,. ]*[^\d\s]*")
# Scripts that put no space between words.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W_{_UNSPACED}]"


class Fact(NamedTuple):
    # Counted from 1.
    turn: int
    words: str
    number: Expected | None

    def is_stated_in(self, answer: str) -> bool:
        if self.number is not None:
            return any(
                self.number.is_met_by(Quantity(each.value, each.currency, each.unit or ""))
                for text in {tidied(answer), thousands_joined(tidied(answer))}
                for each in numbers_in(text)
            )
        before = rf"(?<!{_LETTER})" if re.match(_LETTER, self.words) else ""
        after = rf"(?!{_LETTER})" if re.match(_LETTER, self.words[-1]) else ""
        return bool(re.search(before + re.escape(self.words) + after, _words(answer)))


def _words(text: str) -> str:
    plain = unicodedata.normalize("NFKC", tidied(text)).replace("’", "'")
    return " ".join(plain.casefold().split())


def expected_facts(case: Case) -> list[Fact]:
    """ValueError if no answer could state one of them."""
    if (given := case.metadata.get(EXPECTED_FACTS)) in (None, ""):
        return []
    turns = len(case.turns) or 1
    return [_fact(each, turns) for each in (given if isinstance(given, tuple) else [given])]


def _fact(given: Any, turns: int) -> Fact:
    fields = given if isinstance(given, Mapping) else {"fact": given}
    if unknown := fields.keys() - _KEYS:
        raise ValueError(f"a fact has {', '.join(_KEYS)}, and no {min(unknown)!r}")
    turn, fact = fields.get("turn", turns), fields.get("fact")
    if type(turn) is not int or not 1 <= turn <= turns:
        raise ValueError(f"a fact is expected in turn {turn!r}, but the turns are 1 to {turns}")
    if type(fact) not in (str, int, float) or not (words := _words(str(fact))):
        raise ValueError(f"the fact of turn {turn} must be a number or a text; quote yes and no")
    has_tolerance = TOLERANCE in fields or RELATIVE_TOLERANCE in fields
    figures = numbers_in(text := thousands_joined(tidied(str(fact))).strip())
    is_figure = _FIGURE.fullmatch(text) and [each.span for each in figures] == [(0, len(text))]
    if has_tolerance or (is_figure and sole_quantity(text)):
        return Fact(turn, words, expected_number(fields, "fact"))
    return Fact(turn, words, None)
