"""Numbers as people write them."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfah_worker.scoring.numbers import sole_number, unsupported_share
from dfah_worker.scoring.values import value_decision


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
    ],
)
def test_any_other_number_is_unsupported(answer, result):
    assert unsupported_share(answer, [result]) == 1


def test_the_rate_is_a_share_and_needs_a_number():
    assert unsupported_share("From 10 to 12, then 15, or 40%.", [10, "12 and 15"]) == 0.25
    assert unsupported_share("No figures here.", [1]) is None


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
    [("-$1.5k", -1500), ("$-3", -3), ("(45)", -45), ("−2%", "-0.02"), (".5", "0.5"), ("5 m", 5)],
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
