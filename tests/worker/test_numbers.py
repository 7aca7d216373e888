"""Numbers as people write them."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfah_worker.answers.numbers import sole_number
from dfah_worker.answers.values import value_decision
from dfah_worker.scoring.support import unsupported_share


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
        ("in 2024", {"2024": None}),
        ("on 2024-02-01", "2024-02-01T10:00:00"),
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
        ("on 31.12.2024 at 10:30", "2024-12-31T10:30:00Z"),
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
    ],
)
def test_any_other_number_is_unsupported(answer, result):
    assert unsupported_share(answer, [result]) == 1


def test_the_rate_is_a_share_and_needs_a_number():
    assert unsupported_share("From 10 to 12, then 15, or 40%.", [10, "12 and 15"]) == 0.25
    assert unsupported_share("No figures here.", [1]) is None


def test_a_year_from_the_question_is_not_counted():
    question = {"ask": "Did FY2024 revenue pass 900?"}
    assert unsupported_share("In 2024 it was $1.2bn.", [1234000000], question) == 0
    assert unsupported_share("In 2023 it was $1.2bn.", [1234000000], question) == 0.5
    assert unsupported_share("It was $2024, or 900.", [], question) == 1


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


@given(st.text("0123456789.,-e%()$ kmb\n'²٣"))
def test_no_text_breaks_the_reader(text):
    assert unsupported_share(text, [text]) in (None, 0)
    value_decision(f"ANSWER: {text}", "number")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *{
            "-$1.5k": -1500,
            "$-3": -3,
            "-US$5": -5,
            "-EUR 5": -5,
            "minus 5": -5,
            "(45)": -45,
            "$(5)m": -5_000_000,
            "(about 5)": 5,
            "−2%": "-0.02",
            ".5": "0.5",
            "0,125": "0.125",
            "5 m": 5,
            "5 M": 5_000_000,
            "**5** million": 5_000_000,
        }.items()
    ],
)
def test_a_sole_number_keeps_its_sign(text, value):
    assert sole_number(text) == Decimal(value)


def test_one_value_is_one_decision_however_it_is_written():
    def decisions(kind, *texts):
        return {value_decision(text, kind) for text in texts}

    same = ("ANSWER: $1.2bn", "So:\n**Answer:** 1,200,000,000.00 USD\r\n", "ANSWER: 1200 million.")
    assert len(decisions("number", *same) - {None}) == len(decisions("number", *same)) == 1
    assert len(decisions("number", "ANSWER: 1.2", "ANSWER: 1.21", "ANSWER: -1.2")) == 3
    assert len(decisions("text", "ANSWER:  Alder  PLC.", 'ANSWER: "alder plc"')) == 1
    unreadable = ("12", "ANSWER: 3 or 4", "ANSWER: 3\nANSWER: 3", "ANSWER: none", "ANSWER:")
    assert decisions("number", *unreadable) == {None}
