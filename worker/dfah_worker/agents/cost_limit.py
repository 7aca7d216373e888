"""Admits an episode's model requests for as long as it has not spent its reservation."""

from dfah_protocol.formats.plan import Price
from dfah_protocol.money import cap_micros
from dfah_protocol.price import priced_usd
from dfah_protocol.tokens import Tokens, summed_usage


class CostLimit:
    """Ask before each request and charge after it, one request at a time."""

    __slots__ = ("_counted", "_estimated_usd", "_price", "_reservation_micros", "spent_usd")

    def __init__(self, price: Price, reservation_micros: int) -> None:
        self._price = price
        self._reservation_micros = reservation_micros
        self._counted: list[Tokens] = []
        # Of the requests that could be priced.
        self.spent_usd = 0.0
        # Of the others. It only stops a runaway, and is never reported as a cost.
        self._estimated_usd = 0.0

    @property
    def is_reached(self) -> bool:
        return cap_micros(self.spent_usd + self._estimated_usd) >= self._reservation_micros

    def charge(self, tokens: Tokens | None) -> None:
        """Give None for a request to which the price does not apply."""
        if tokens is None:
            return
        # Priced together, as the episode will be: its largest request chooses the tier.
        spent_usd = priced_usd(self._price, summed_usage([*self._counted, tokens], {}))
        if spent_usd is not None:
            self._counted.append(tokens)
            self.spent_usd = spent_usd

    def charge_uncounted(self, request: bytes, answer: str) -> None:
        """A token for each word errs low, and is not inflated by an encoded image."""
        words = Tokens(len(request.split()), len(answer.split()))
        self._estimated_usd += priced_usd(self._price, summed_usage([words], {})) or 0.0


def cost_limit_for(price: Price | None, reservation_micros: int) -> CostLimit | None:
    return CostLimit(price, reservation_micros) if price and reservation_micros else None
