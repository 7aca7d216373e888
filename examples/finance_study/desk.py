"""The analyst's tools, over the invented accounts and daily closing prices of four companies."""

import csv
import math
import random
from itertools import pairwise
from pathlib import Path
from statistics import NormalDist, fmean, stdev
from typing import Literal

Company = Literal["Alder", "Birch", "Cedar", "Damson"]
NORMAL = NormalDist()


def _rows(name):
    return list(csv.DictReader(Path(__file__).with_name(name).read_text().splitlines()))


def _closes(company):
    return [float(row[company]) for row in _rows("closes.csv")]


def _returns(company):
    return [math.log(today / before) for before, today in pairwise(_closes(company))]


def _quantile(values, share):
    ordered = sorted(values)
    below, part = divmod(share * (len(ordered) - 1), 1)
    return ordered[int(below)] * (1 - part) + ordered[int(below + (part > 0))] * part


def figure(company: Company, year: int, item: Literal["revenue", "profit"]):
    """A figure from a company's accounts, in dollars."""
    for row in _rows("accounts.csv"):
        if (row["company"], int(row["year"])) == (company, year):
            return {item: int(row[item])}
    raise LookupError(f"there are no accounts for {year}")


def option(
    company: Company,
    kind: Literal["call", "put"],
    strike: float,
    years: float,
    rate: float,
    volatility: float,
):
    """The Black-Scholes price and Greeks of a European option, at the last close.

    Give the rate and the volatility as fractions. Vega and rho are per unit, and theta per year.
    """
    spot, sign, spread = _closes(company)[-1], 1 if kind == "call" else -1, volatility * years**0.5
    d1 = (math.log(spot / strike) + rate * years) / spread + spread / 2
    delta = sign * NORMAL.cdf(sign * d1)
    owed = sign * strike * math.exp(-rate * years) * NORMAL.cdf(sign * (d1 - spread))
    vega = spot * NORMAL.pdf(d1) * years**0.5
    return {
        "price": spot * delta - owed,
        "delta": delta,
        "gamma": NORMAL.pdf(d1) / (spot * spread),
        "vega": vega,
        "theta": -vega * volatility / (2 * years) - rate * owed,
        "rho": years * owed,
    }


def value_at_risk(company: Company, method: Literal["historical", "parametric"], level: float):
    """The one-day value at risk, as a loss in log return. Give the level as a fraction."""
    returns = _returns(company)
    if method == "historical":
        return {"loss": -_quantile(returns, 1 - level)}
    return {"loss": -NormalDist(fmean(returns), stdev(returns)).inv_cdf(1 - level)}


def garch(company: Company):
    """Fit a zero-mean, normal GARCH(1,1) to daily log returns, and forecast the next day."""
    squares = [each * each for each in _returns(company)]
    start = fmean(squares)

    def fit(level, persistence, alpha):
        """The deviance, and the next day's variance."""
        if level <= 0 or not 0 <= alpha <= persistence < 1:
            return math.inf, None
        omega, beta = start * level * (1 - persistence), persistence - alpha
        variance, deviance = omega + persistence * start, 0.0
        for square in squares:
            deviance += math.log(variance) + square / variance
            variance = omega + alpha * square + beta * variance
        return deviance, variance

    # A compass search: take the best step along an axis, and halve the step when none helps.
    best, step = (1.0, 0.9, 0.1), 0.04
    while step > 1e-4:
        near = [
            (*best[:axis], best[axis] + move, *best[axis + 1 :])
            for axis in range(3)
            for move in (-step, step)
        ]
        found = min([best, *near], key=lambda point: fit(*point)[0])
        best, step = found, step / 2 if found == best else step
    return {"alpha": best[2], "beta": best[1] - best[2], "volatility": fit(*best)[1] ** 0.5}


def monte_carlo(company: Company, days: int, quantile: float, paths: int, seed: int):
    """A quantile of the price after some days, if log returns are normal as in the past.

    Each path takes one uniform number from a Mersenne Twister, through the inverse normal.
    """
    returns, draws = _returns(company), random.Random(seed)
    move = NormalDist(fmean(returns) * days, stdev(returns) * days**0.5)
    spot = _closes(company)[-1]
    prices = [spot * math.exp(move.inv_cdf(draws.random())) for _ in range(paths)]
    return {"price": _quantile(prices, quantile)}
