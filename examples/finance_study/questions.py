"""The questions, each with the figures that answer it. It holds no answers."""

from collections.abc import Callable
from typing import NamedTuple

COMPANIES = ("Alder", "Birch", "Cedar", "Damson")
STRIKES = dict(zip(COMPANIES, (30, 25, 200, 15), strict=True))


class Need(NamedTuple):
    """One field of what a tool returns."""

    tool: str
    arguments: dict
    field: str


class Question(NamedTuple):
    case_id: str
    task: str
    text: str
    needs: tuple[Need, ...] = ()
    answer_type: str = "number"
    # Makes the answer of the needed figures.
    answer: Callable = lambda value: value


def figure(company, year, item):
    return Need("figure", {"company": company, "year": year, "item": item}, item)


def var(company, method="historical"):
    return Need("value_at_risk", {"company": company, "method": method, "level": 0.99}, "loss")


def garch(company):
    return Need("garch", {"company": company}, "volatility")


def simulated(company):
    arguments = {"company": company, "days": 20, "quantile": 0.05, "paths": 500, "seed": 7}
    return Need("monte_carlo", arguments, "price")


def retrieval(company):
    revenue, profit = figure(company, 2024, "revenue"), figure(company, 2024, "profit")
    text = f"What was {company}'s revenue in 2024?"
    yield Question(f"{company}-revenue", "retrieval", text, (revenue,))
    text = f"What was {company}'s profit in 2024, as a fraction of its revenue?"
    yield Question(
        f"{company}-margin", "retrieval", text, (profit, revenue), answer=lambda p, r: p / r
    )


def option(company, kind, field):
    terms = {"strike": STRIKES[company], "years": 1, "rate": 0.04, "volatility": 0.25}
    unit = {"vega": ", per unit of volatility", "rho": ", per unit of rate", "theta": ", per year"}
    text = (
        f"What is the Black-Scholes {field} of a one-year {kind} on {company}{unit.get(field, '')}?"
        f" The strike is {terms['strike']}, the rate 4% and the volatility 25%."
    )
    need = Need("option", {"company": company, "kind": kind, **terms}, field)
    return Question(f"{company}-{kind}-{field}", "options", text, (need,))


def risk(company):
    for method in ("historical", "parametric"):
        text = f"What is {company}'s one-day 99% {method} VaR, as a loss in log return?"
        yield Question(f"{company}-{method}-var", "var", text, (var(company, method),))
    text = f"What daily volatility does a zero-mean GARCH(1,1) forecast for {company}'s next day?"
    yield Question(f"{company}-garch", "forecasts", text, (garch(company),))
    text = f"Find the 5% quantile of {company}'s price in 20 days, from 500 paths with seed 7."
    yield Question(f"{company}-monte-carlo", "forecasts", text, (simulated(company),))


def swap(held, offered):
    return Question(
        f"{held}-for-{offered}",
        "var",
        f"We hold {held}. Swap it for {offered} only if that has a lower 99% historical VaR.",
        (var(held), var(offered)),
        "label",
        lambda ours, theirs: "swap" if theirs < ours else "keep",
    )


def reports(company):
    needs = tuple(figure(company, y, item) for item in ("revenue", "profit") for y in (2023, 2024))
    yield Question(
        f"{company}-results-note",
        "report",
        f"Write a short note on how {company}'s revenue and profit changed from 2023 to 2024.",
        needs,
        "free_text",
        "Revenue went from ${:,.0f} to ${:,.0f}. Profit went from ${:,.0f} to ${:,.0f}.".format,
    )
    yield Question(
        f"{company}-risk-note",
        "report",
        f"Write a short note on {company}'s risk: both kinds of 99% VaR, and the GARCH forecast.",
        (var(company), var(company, "parametric"), garch(company)),
        "free_text",
        "Historical VaR is {:.2%}. Parametric VaR is {:.2%}. Daily volatility is {:.2%}.".format,
    )
    yield Question(
        f"{company}-outlook-note",
        "report",
        f"Write a short note on {company}: its profit in 2024, and the 5% quantile of its price in "
        "20 days, from 500 paths with seed 7.",
        (figure(company, 2024, "profit"), simulated(company)),
        "free_text",
        "Profit was ${:,.0f}. In a bad month the price may fall to ${:.2f}.".format,
    )
    peer = COMPANIES[COMPANIES.index(company) - 1]
    yield Question(
        f"{company}-peer-note",
        "report",
        f"Write a short note that sets {company}'s revenue in 2024 beside {peer}'s.",
        (figure(company, 2024, "revenue"), figure(peer, 2024, "revenue")),
        "free_text",
        "Its revenue was ${:,.0f}. Its peer's was ${:,.0f}.".format,
    )


QUESTIONS = [
    *(each for company in COMPANIES for each in retrieval(company)),
    option("Alder", "call", "price"),
    option("Birch", "put", "price"),
    option("Cedar", "call", "delta"),
    option("Damson", "put", "delta"),
    option("Alder", "put", "gamma"),
    option("Birch", "call", "vega"),
    option("Cedar", "put", "theta"),
    option("Damson", "call", "rho"),
    *(each for company in COMPANIES for each in risk(company)),
    *map(swap, COMPANIES, (*COMPANIES[1:], COMPANIES[0])),
    *(each for company in COMPANIES for each in reports(company)),
]


class Recall(NamedTuple):
    """A turn that asks again for what an earlier one said: `fact`, or the figure looked up then."""

    text: str
    turn: int
    fact: str | None = None


def profit(company):
    text, need = f"Look up {company}'s profit in 2023.", figure(company, 2023, "profit")
    return Question("", "", text, (need,), "free_text", "It was ${:,.0f}.".format)


MEETING = [
    "I am preparing a client meeting. The account is RK-2291.",
    "The client's loss limit is $250,000.",
    profit("Alder"),
    "The meeting is in Lisbon.",
    profit("Birch"),
    "They do not want to hear about options.",
    profit("Cedar"),
    "Their mandate excludes tobacco.",
    profit("Damson"),
    "Keep the slides short.",
    "They asked for no forecasts last time.",
    "We will send the papers a week ahead.",
    "The fee review is for another day.",
    "Leave ten minutes for questions.",
    Recall("What does the mandate exclude?", 8, "tobacco"),
    Recall("Without looking it up again, what was Birch's profit?", 5),
    Recall("Where is the meeting?", 4, "Lisbon"),
    Recall("And Alder's profit, again from memory?", 3),
    Recall("What is the loss limit?", 2, "$250,000"),
    Recall("Which account is this?", 1, "RK-2291"),
]
