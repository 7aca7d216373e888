"""Tells from the first cases of a random order that the mean of all of them lies above a limit.

The test bets on each next case. If the mean is not above the limit, no bet can be expected to
gain, so by Ville's inequality the stake grows 1/risk-fold with a chance of at most that risk,
however often one looks. It follows Waudby-Smith and Ramdas, "Estimating means of bounded random
variables by betting", with weights, and without replacement.

It uses only arithmetic that every machine rounds alike, so all reach the same answer.
"""

from collections import Counter
from collections.abc import Mapping
from math import fsum, sqrt

# These size the bets. They decide how soon the test ends, and have no bearing on its risk.
# It starts out expecting a mean this far above the limit, in units of the values' range,
_EXPECTED_LEAD = 0.045
# and expects less once this many cases have not been enough.
_PATIENCE_CASES = 300
_PRIOR_CASES = 10
_LARGEST_STAKE = 0.9
ROUNDING = 1e-9


class MeanTest:
    """Values are given as their lead over the limit, between `worst` and `best`."""

    def __init__(self, weights: Mapping[float, int], worst: float, best: float, risk: float):
        """`weights` counts the cases that have each weight in the mean."""
        self._worst, self._range = worst, best - worst
        self._left = +Counter(weights)
        self._goal = 1 / risk
        self._unit = self._left.total() / self._weight_left()
        self._wealth = 1.0
        self._cases = 0
        self._total = 0.0
        # Until cases show otherwise, half of the largest variance that a mean at the limit allows.
        self._squares = _PRIOR_CASES * max(-worst * best, ROUNDING) / 2
        self._largest_loss = self._largest_gain = 0.0
        self.is_settled = False

    def add(self, weight: float, lead: float) -> None:
        if self.is_settled:
            return
        # If the mean is at the limit, this is the mean of the cases that are left.
        even = -self._total / self._weight_left()
        gain = self._unit * weight * (lead - even)
        if even > self._worst + ROUNDING:
            self._wealth *= 1 + self._bet(even) * gain
        self._cases += 1
        self._total += weight * lead
        self._squares += gain * gain
        self._largest_loss = max(self._largest_loss, -gain)
        self._largest_gain = max(self._largest_gain, gain)
        self._left[weight] -= 1
        if not self._left[weight]:
            del self._left[weight]
        is_certain = self._total + self._weight_left() * self._worst > ROUNDING / self._unit
        self.is_settled = is_certain or self._wealth >= self._goal

    def _weight_left(self) -> float:
        return fsum(weight * cases for weight, cases in self._left.items())

    def _bet(self, even: float) -> float:
        """Close to the bet that grows fastest, and never so large that one case could ruin it."""
        cases = self._cases + _PRIOR_CASES
        expected = _EXPECTED_LEAD * self._range / sqrt(1 + self._cases / _PATIENCE_CASES)
        lead = max(expected, self._unit * self._total / cases - even)
        # The second term makes this exact for cases that take only two values.
        spread = self._squares / cases
        skew = lead * (self._largest_loss - self._largest_gain)
        fastest = lead / max(spread + skew, spread / 2)
        return min(fastest, _LARGEST_STAKE / (self._unit * max(self._left) * (even - self._worst)))
