"""Reads a user's price table: for each model, US dollars for a million tokens."""

from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from dfah._files import read_document
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.price import USER_TABLE, Price, Rates

_KEYS = {"input", "cached_input", "output"}
_HIGHEST_RATE = 1_000_000


def read_price_table(path: Path) -> dict[str, Price]:
    return {
        str(model): _price(entry, f"{path}: {model}")
        for model, entry in read_document(path).items()
    }


def _price(entry: Any, where: str) -> Price:
    if not isinstance(entry, dict) or not {"input", "output"} <= entry.keys() <= _KEYS:
        raise ConfigurationError(
            f"{where} needs `input` and `output`, may have `cached_input`, and takes nothing else"
        )
    rates = {key: _dollars(value, f"{where}: {key}") for key, value in entry.items()}
    tier = Rates(
        input=rates["input"],
        cached_input=rates.get("cached_input", rates["input"]),
        output=rates["output"],
    )
    return Price(source=USER_TABLE, tiers=(tier,))


def _dollars(value: Any, where: str) -> Decimal:
    try:
        amount = Decimal(str(value).strip().removeprefix("$"))
        if 0 <= amount <= _HIGHEST_RATE:
            # 2, 2.0 and $2.00 make one plan.
            return Decimal(f"{round(amount, 12).normalize():f}")
    except InvalidOperation:
        pass
    raise ConfigurationError(
        f"{where} cannot be {value!r:.40}; give US dollars for a million tokens, such as 2.50"
    )
