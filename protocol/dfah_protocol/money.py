"""Money as integer micro-dollars, so that a budget is compared exactly."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import lru_cache

_MICROS_PER_USD = 1_000_000


def _to_micros(usd: float, rounding: str) -> int:
    # Twelve places drop float noise, so that 0.1 * 3 is 300,000 and not 300,001.
    return int((Decimal(f"{usd:.12f}") * _MICROS_PER_USD).to_integral_value(rounding))


@lru_cache(maxsize=1024)
def cost_micros(usd: float) -> int:
    """A cost, rounded up."""
    return _to_micros(usd, ROUND_CEILING)


def cap_micros(usd: float) -> int:
    """A cap, rounded down."""
    return _to_micros(usd, ROUND_FLOOR)


def to_usd(micros: int) -> float:
    return micros / _MICROS_PER_USD


def format_cost(usd: float) -> str:
    """To the cent from a dollar up, and exact below."""
    return f"${usd:,.2f}" if usd >= 1 else format_usd(cost_micros(usd))


def format_usd(micros: int) -> str:
    dollars, fraction = divmod(micros, _MICROS_PER_USD)
    return f"${dollars}.{f'{fraction:06d}'.rstrip('0').ljust(2, '0')}"
