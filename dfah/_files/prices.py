"""Reads a user's price table: for each model, US dollars for a million tokens."""

from decimal import Decimal, InvalidOperation
from pathlib import Path

from msgspec import Struct

from dfah._files.documents import Document
from dfah._files.text import shown
from dfah_protocol.formats.plan import Price, Rates
from dfah_protocol.price import USER_TABLE

_HIGHEST_RATE = 1_000_000


class _Entry(Struct, forbid_unknown_fields=True):
    input: str
    output: str
    cached_input: str | None = None
    cache_write: str | None = None
    cache_write_1h: str | None = None


def read_price_table(path: Path) -> dict[str, Price]:
    document = Document.read(path.expanduser())
    entries = document.fit(dict[str, _Entry])
    return {model: _price(document, model, entry) for model, entry in entries.items()}


def _price(document: Document, model: str, entry: _Entry) -> Price:
    def dollars(key: str) -> Decimal:
        text = getattr(entry, key)
        try:
            amount = Decimal(text.strip().removeprefix("$"))
            if 0 <= amount <= _HIGHEST_RATE:
                # 2, 2.0 and $2.00 make one plan.
                return Decimal(f"{round(amount, 12).normalize():f}")
        except InvalidOperation:
            pass
        cause = f"it cannot be {shown(text)}; give US dollars for a million tokens, such as 2.50"
        raise document.error((model, key), cause)

    rates = Rates(
        input=dollars("input"),
        cached_input=dollars("input" if entry.cached_input is None else "cached_input"),
        output=dollars("output"),
        cache_write=None if entry.cache_write is None else dollars("cache_write"),
        cache_write_1h=None if entry.cache_write_1h is None else dollars("cache_write_1h"),
    )
    return Price(source=USER_TABLE, tiers=(rates,))
