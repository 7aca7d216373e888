"""Writes cases.jsonl. Its answers come from other people's libraries, and never from desk.py.

pip install numpy pandas scipy arch QuantLib && python truth.py
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import QuantLib as ql
from arch import arch_model
from questions import MEETING, QUESTIONS, Question, Recall
from scipy.stats import norm

HERE = Path(__file__).parent
ACCOUNTS = pd.read_csv(HERE / "accounts.csv", index_col=["company", "year"])
CLOSES = pd.read_csv(HERE / "closes.csv", index_col="day")
RETURNS = np.log(CLOSES).diff().dropna()
# Optimisers stop at slightly different points, so a fit gets more room than a formula.
TOLERANCE, TOLERANCE_OF_A_FIT = 0.001, 0.005


def figure(company, year, item):
    return {item: int(ACCOUNTS.loc[(company, year), item])}


def option(company, kind, strike, years, rate, volatility):
    spot, discount = CLOSES[company].iloc[-1], np.exp(-rate * years)
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if kind == "call" else ql.Option.Put, strike)
    black = ql.BlackCalculator(payoff, spot / discount, volatility * years**0.5, discount)
    return {
        "price": black.value(),
        "delta": black.delta(spot),
        "gamma": black.gamma(spot),
        "vega": black.vega(years),
        "theta": black.theta(spot, years),
        "rho": black.rho(years),
    }


def value_at_risk(company, method, level):
    returns = RETURNS[company]
    if method == "historical":
        return {"loss": -np.quantile(returns, 1 - level)}
    return {"loss": -norm.ppf(1 - level, returns.mean(), returns.std())}


def garch(company):
    percent = 100 * RETURNS[company]
    fitted = arch_model(percent, mean="Zero").fit(disp="off", backcast=(percent**2).mean())
    return {"volatility": fitted.forecast(horizon=1).variance.iloc[-1, 0] ** 0.5 / 100}


def monte_carlo(company, days, quantile, paths, seed):
    # Seeded with a list, NumPy's Mersenne Twister gives the same numbers as Python's.
    uniform, returns = np.random.RandomState([seed]).random_sample(paths), RETURNS[company]
    moves = norm.ppf(uniform, returns.mean() * days, returns.std() * days**0.5)
    return {"price": np.quantile(CLOSES[company].iloc[-1] * np.exp(moves), quantile)}


def true_value(need):
    return globals()[need.tool](**need.arguments)[need.field]


def case_of(question):
    expected = question.answer(*map(true_value, question.needs))
    metadata = {"answer_type": question.answer_type, "expected": expected}
    if question.answer_type == "number":
        tolerance = TOLERANCE_OF_A_FIT if question.needs[0].tool == "garch" else TOLERANCE
        metadata |= {"expected": float(f"{expected:.6g}"), "relative_tolerance": tolerance}
    case_id = question.case_id.lower()
    return {"case_id": case_id, "task": question.task, "input": question.text, "metadata": metadata}


def turn_of(turn):
    if isinstance(turn, Recall):
        fact = turn.fact or true_value(MEETING[turn.turn - 1].needs[0])
        return {"user": turn.text, "expected": fact}
    return turn.text if isinstance(turn, Question) else turn


if __name__ == "__main__":
    meeting = {
        "case_id": "client-meeting",
        "task": "retrieval",
        "turns": list(map(turn_of, MEETING)),
        "metadata": {"answer_type": "free_text"},
    }
    cases = [*map(case_of, QUESTIONS), meeting]
    (HERE / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
