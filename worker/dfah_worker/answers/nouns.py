"""Tells the name of a counted thing, as in "5 widgets", from a word that changes the number.

No list holds everything that can be counted, so such a name is told by its form. The words that
have the same form and are a scale, a sign or a bound are few enough to list.
"""

import re

from dfah_worker.answers.units import COUNTED, MEASURES, PLAIN_WORDS, POWERS, currency_of

_WORD = re.compile(r" ([A-Za-z]+(?:-[A-Za-z]+)*)\b")
_PLURAL = re.compile(r"(?=.*[aeiouy])[A-Za-z-]{2,}[a-hj-rtv-z]s|[A-Z]{3,}s|(?:wo)?men|children")
# A singular has no ending to tell it by, so it must close the phrase.
_SINGULAR = re.compile(r"(?=\w*[aeiou])[A-Za-z][a-z-]{2,}+(?:(?! )|(?= in | [(\[]))")
_ADJECTIVE = re.compile(
    r"\w{2,}(?:ed|ing|ous|al|ive|ble|ic|ent|ant|ary|que)|\w+-[\w-]+|new|false|true|large|small"
    rf"|valid|invalid|duplicate|distinct|foreign|retail|common|{COUNTED}"
)
_CHANGES_A_NUMBER = re.compile(
    r"""
      \w*(?:illi[oa]|ill[oó]n|ilj[oa]|thousand|hundred|percent)\w* | dozen | score | gross | grand
    | myriad | ten | pair | couple | half | halve | third | (?:four|fif|six|\w*n|eigh|\w+ie)th
    | \w*fold | time | point | pip | bip | tick | notche? | mil | mille | cent | centime | paisa
    | [mb]ill | trill | thou | arab | kharab | penny | pennie | nickel | dime | sat | satoshi | off
    | (?:kilo|mega|giga|tera|milli|micro|nano)\w* | squared? | cubed? | cubic
    | loss(?:es)? | lost | less | fewer | lower | down | below | under | short\w* | deficit
    | (?:declin|decreas|reduc|drop|fall|outflow|overdra)\w* | negative | minus | debit | credit
    | more | plus | over | above | top | max\w* | min(?:imum)? | odd | \w*ish | \w+ward | thereabout
    | exceed | unknown | perhap | maybe | not | wrong | incorrect
    """,
    re.VERBOSE,
)
_PLAIN = frozenset(PLAIN_WORDS.split())
_MOST_WORDS = 4


def _is_harmless(word: str) -> bool:
    parts = word.removesuffix("-time").split("-")  # As in "full-time".
    return not any(
        form in POWERS or form in MEASURES or currency_of(form) or _CHANGES_A_NUMBER.fullmatch(form)
        for part in parts
        for form in (part, part.removesuffix("s"))
    )


def end_of_things(text: str, position: int, *, is_one: bool) -> int:
    """Where the name of what is counted ends. `position` itself if none starts there."""
    end = position
    for _ in range(_MOST_WORDS):
        found = _WORD.match(text, position)
        if not found or not _is_harmless(word := found[1].lower()):
            break
        position = found.end()
        is_plural = _PLURAL.fullmatch(found[1])
        describes = word in _PLAIN or _ADJECTIVE.fullmatch(word)
        if is_plural or (is_one and _SINGULAR.match(text, found.start(1))):
            end = position
        if not (is_plural or describes):
            break
    return end
