"""Which of an answer's numbers are claims, and which of those a tool's result supports."""

from datetime import date, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfah_worker.scoring.support import support_for

DAYS = [date(2025, 1, 1) + timedelta(days) for days in range(365)]
PRICES = [{"date": str(day), "close": round(20 + n / 9, 2)} for n, day in enumerate(DAYS)]


def unsupported_share(answer, results, question=None):
    support = support_for(answer, results, question)
    return support and support.unsupported_share


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("$1.2bn", 1234000000),
        ("1.23 billion dollars", {"revenue": [1234000000]}),
        ("a $1.2-billion deal", "1,234,000,000"),
        ("USD1,234m", 1234000000),
        ("$1,234 million", {"unit": "millions", "value": 1234}),
        ("about 1,200,000", 1234000),
        ("12.3%", 0.1234),
        ("12.3 percent", 12.34),
        ("12%", "12.34 %"),
        ("25 bps", 0.0025),
        ("a loss of 45k", -45200),
        ("1.234.567,89", 1234567.89),
        ("1 234 567", 1234567),
        ("12,34,567", 1234567),
        ("3,5 Mio", 3.5),
        ("1.5e9", 1500000000),
        ("200", "100,200,300"),
        ("ANSWER: 2024", {"2024": None}),
        ("As of 30 June 2026, trailing 12-month revenue was $165.2bn", {"ttm": 165.2e9}),
        ("The S&P 500 and the Boeing 737 maker rose 3% on March 5, 2024", 0.03),
        ("Under IFRS 16 (Note 7, page 112), alert A-1234 is for $50 in Q3 2023", 50),
        ("Its 52-week high, over the past 3 years, for COVID-19 and the iPhone 15: $9", 9),
        ("0.25%, or 25 basis points, or 25", {"spread_bps": 25}),
        ("$1,234 million, or $1.2bn", '{"revenueMillions": 1234}'),
        ("$1.2bn at 12.5%", "name,revenue_millions,margin_pct\nAlder,1234,12.5"),
        ("$1.2bn, $3.10 a share, 12%", {"unit": "USD m", "sales": 1234, "eps": 3.1, "margin": 12}),
        ("In $ millions: $1,234", {"revenue_millions": 1234}),
        ("$12.50", {"fee_cents": 1250}),
        ("RMB1,234 million and R1,250,000", [1234e6, 1250000]),
        ("It has 2000 stores", {"stores": 2000}),
        ("It was $2,000", {"fee": "2000"}),
        ("up 5%", {"price_change": 5.02, "currency": "USD"}),
        ("€5m", "EUR 5,000,000"),
        ("1. Q3 of FY24 gave 7.\n2. That is all.", 7),
        ("$1.2-1.3bn", [1.2e9, 1.3e9]),
        ("between 10 and 12%", [0.1, 0.12]),
        ("$5 to $7 million", [5e6, 7e6]),
        ("$1.2 B, or **$1.2** billion", 1234000000),
        (r"1.2 \times 10^9, \$1{,}234m", 1234000000),
        (r"12.3\%", 0.123),
        ("₹12 crore", 1.2e8),
        ("$1.2bn", {"revenue_millions": 1234}),
        ("$1.2bn", {"unit": "USD thousands", "rows": ["1,234,000"]}),
        ("$1,235 million", 1234.6),
        ("7 on 31.12.2024 at 10:30", 7),
        ("The 3rd 10-K for FY2023/24 says 7 [1], see https://example.com/55", 7),
        ("Q4 100 stores", [100, float("nan")]),
    ],
)
def test_a_number_that_a_tool_gave_is_supported(answer, result):
    assert unsupported_share(answer, [result]) == 0


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("$1.3bn", 1234000000),
        ("$1.2m", 1234000000),
        ("$1.24bn", 1234000000),
        ("13%", 0.1234),
        ("2020", 2024),
        ("1,000,000", 1400000),
        ("$5m", 5.2),
        ("1", True),
        ("7", None),
        ("15.\n", 4),
        ("$1.2bn", ["1234 staff", "5 million users"]),
        ("$1,234 billion", {"revenue_millions": 1234}),
        ("$1,234", {"revenue_millions": 1234}),
        ("$1,234 billion", {"unit": "USD millions", "rows": [{"revenue": 1234}]}),
        ("$1,234 billion", "Revenue (in millions): 1,234"),
        ("$1,234 billion", "| item | USD millions |\n|---|---|\n| revenue | 1,234 |"),
        ("$1,234 billion", "Revenue was $1,234 million."),
        ("$5m", {"revenue_millions": 1234, "stores": 5, "margin_pct": 5}),
        ("25%", {"spread_bps": 25}),
        ("25%", {"value": 25, "unit": "bps"}),
        ("25%", "spread_bps=25"),
        ("25%", "It widened by 25 basis points."),
        ("25 bps", {"marginPct": 25}),
        ("25%", "It costs $25, and takes 25 days."),
        ("$25", "25%"),
        ("€5m", {"revenue_usd": 5e6}),
        ("€5m", {"revenue": 5e6, "currency": "USD"}),
        ("5 years", "5 days"),
        ("234", "$1,234"),
        ("12% or 30 or 10", ["2024-12-30T10:30:12Z", "30 Dec 2024", "12/30/2024", "Dec 12, 2024"]),
        ("12% or 30", {"year": 2024, "month": 12, "day": 30}),
        ("$2,024m", {"fiscal_year": 2024}),
        ("In March 12% left", 3),
        ("The figure 1234 is right", 3),
        ("1" * 29 + "2", int("1" * 30)),
    ],
)
def test_any_other_number_is_unsupported(answer, result):
    assert unsupported_share(answer, [result]) == 1


def test_the_rate_is_a_share_and_needs_a_number():
    assert unsupported_share("From 10 to 12, then 15, or 40%.", [10, "12 and 15"]) == 0.25
    assert unsupported_share("No figures here.", [1]) is None


def test_dates_and_the_numbers_of_the_question_are_no_claims():
    question = {"ask": "Did FY2024 revenue pass $900m by 30 June?", "stores": 25}
    assert (
        unsupported_share("In 2023 its 25 stores made $1.2bn, over $0.9bn.", [1.2e9], question) == 0
    )
    assert unsupported_share("On 2024-02-01, in 2024", [], question) is None
    assert unsupported_share("It was $2024, 30%, 25%, $25m or €900m.", [], question) == 1


@pytest.mark.parametrize(
    "prices",
    [
        PRICES,
        {"prices": {row["date"]: row["close"] for row in PRICES}},
        "date,close\n" + "\n".join(f"{row['date']},{row['close']}" for row in PRICES),
    ],
    ids=["rows", "by date", "csv"],
)
def test_a_year_of_dated_prices_supports_no_percentage(prices):
    assert unsupported_share(", ".join(f"{n}%" for n in range(1, 100)), [prices]) == 1


def test_a_result_is_dense_only_for_a_figure_that_chance_would_support():
    assert support_for("It closed at $41.", [PRICES]) == (0, True)
    assert support_for("It closed at $41.11.", [PRICES]) == (0, False)
    assert support_for("It closed at $41.", [PRICES[190:192]]) == (0, False)


@pytest.mark.slow
@settings(derandomize=True, max_examples=40)
@given(
    st.integers(10**3, 10**14),
    st.sampled_from([(3, "k"), (6, " million"), (9, "bn"), (12, " trillion")]),
    st.integers(0, 3),
)
def test_rounding_is_supported_and_two_steps_beyond_it_is_not(value, scale, places):
    power, word = scale
    rounded = round(Decimal(value).scaleb(-power), places)
    assert unsupported_share(f"${rounded:,f}{word}", [value]) == 0
    if places:
        beyond = rounded + 2 * Decimal(1).scaleb(-places)
        assert unsupported_share(f"${beyond:,f}{word}", [value]) == 1


@pytest.mark.slow
@settings(derandomize=True, max_examples=40)
@given(st.text("0123456789.,-e%()$ kmb\n'²٣"))
def test_no_text_breaks_the_reader(text):
    assert unsupported_share(text, [text]) in (None, 0)
