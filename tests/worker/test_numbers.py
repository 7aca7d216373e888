"""Answers that are a number, as people write them."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfah_protocol.canonical import bytes_hash
from dfah_worker.answers.values import marked_value, value_decision

seeded = settings(derandomize=True, max_examples=50, deadline=None)
# The spellings of each value, between bars.
READABLE = {
    "0.0025": "25 basis points|25bps|25 bp|25 Basis Points|0.25%|2.5‰|0,25 %|.25 pct|2.5e-3",
    "0.05": r"5 per cent|5 percent|5\%|５％|+5%|up 5%|5% increase|5% of revenue|5% p.a.|5% YoY|5%¹"
    r"|$5\%$|a margin of 5%|5 cents|5p|5¢|~5%|≈ 5%|5.0% (rounded to 1 decimal place)",
    "0.015": "1.5 percentage points|1.5pp|1.5 ppts|1.5 p.p.|1.5% points|150 bps",
    "-0.45": "$(0.45) per share|($0.45)|-$0.45|$-0.45|$ (0.45)|(0.45) per diluted share|-45 cents"
    "|-$0.45/share|EPS was $(0.45)|minus $0.45|Negative 0.45|USD -0.45|- $0.45|(-0.45)|$ - 0.45",
    "-1234e6": "(1,234) million USD|$(1,234)m|($1,234 million)|(1.234bn)|-US$1,234m|-EUR 1,234 m"
    "|(1,234) (in millions)",
    "-0.032": "- 3.2%|‑3.2%|−3.2%|–3.2%|－3.2%|‐3.2%|(3.2%)|(3.2)%|**-3.2%**|-**3.2**%|about -3.2%",
    "1234e6": "RMB1,234 million|CN¥1,234m|1,234 million yuan|12.34亿元"
    "|1,234 (in millions of dollars)"
    "|1,234 (USD millions)|1 234 000 000|1.234.000.000|1'234'000'000|€1.234 billion|1234MM",
    "1250000": "R1,250,000|R 1 250 000|12,50,000|Rs. 12.5 lakh|1\u202f250\u202f000,00 €|1250k|125万"
    "|1.250.000,00 zł|R$ 1,25 Mio|CHF 1'250'000|1_250_000|HK$1.25M|1.25m EUR|1.25 m shares",
    "45e8": "₹450 Cr|Rs 450 cr.|INR 450 crore|450 crores|4,5 Mrd. €|4.5 thousand million",
    "450e6": "SEK 450 m|450 m SEK|kr 450m|NOK450mn|450 M|$450 mm|£450 mln|USD $450 million",
    "1.2e9": r"$1.2 *billion*|**$1.2** billion|$1.2 _billion_|`1.2bn`|$1.2-billion|1.2 × 10^9"
    r'|1.2×10⁹|1.2*10^9|\boxed{1.2 \text{ billion}}|\$1{,}200m|"$1.2B"|<b>$1.2 Bn</b>|1.2E+09',
    "4.2e9": "$4.2bn in Q3 2023|$4.2bn [1]|$4.2bn[^2].|$4.2bn.[1][2]|$4.2bn (FY2023)|$4.2bn (2023)"
    "|$4.2bn for fiscal year 2023|$4.2bn as of 30 June 2026|$4.2bn as at June 30, 2026|$4.2bn*"
    "|$4.2bn in 2023|$4.2bn for the year ended December 31, 2023|$4.2bn (TTM)|$4.2bn²|$4.2bn†"
    "|$4.2bn in H1 2024|$4.2bn in 3Q23|$4.2bn on 2023-09-30|$4.2bn【4:0†source】|$4.2bn FY23/24"
    "|$4.2bn in the third quarter of 2023|Revenue in 2023 was $4.2bn|approximately $4.2 billion USD"
    "|$4.2bn (source: 2023 Form 10-K)|Q3 2023: $4.2bn|$4.2bn in total revenue|$4.2bn (approx.)"
    "|$4.2bn (unaudited)|$4.2bn<sup>1</sup>|Alder's revenue was $4.2bn|rose by $4.2bn"
    "|$4.2bn over the trailing 12 months",
    "42": "42|42.|42!|042|42.00|42 employees|42 days|42x|42 times|The answer is 42|(about 42)|٤٢",
    "5": "5 widgets|5 Analysts|5 ETFs|5 suspicious transactions|5 full-time employees|5 ✅|P/E = 5"
    "|5 sanctions hits in Q3 2023|5 customer complaints|Current ratio: 5|$5 per widget|5 inches",
    "0.12": "about 12%|12% year over year|12% month-on-month|12% CAGR|ROE: 12%",
    "1": "1 widget|1 flagged wire in 2023",
    "2023": "2023|$2023|2,023",
    "0.125": "0,125|0.125 €",
}
UNREADABLE = (
    "down 3.2%|3.2% decrease|3.2% lower|a loss of $5m|$5m loss|fell 3%|$5m (negative)|$5m deficit"
    "|↓3%|▼ 3%|5-|--5|-(-5)|+-5|±5|—5|Revenue - $5m|up -3%|$450 CR|450 DR|450 Cr|(+5)|(2023)"
    "|not 5%|no 5|never 5|isn't 5|5 is wrong|5?|maybe 5|~~5~~|≠5|5% or so, unless|N/A (5)"
    "|less than 5%|<5%|> 5|≤5|at least 5|up to 5|over $5m|under 5|nearly 5|5+|5% or more|5% max"
    "|5-7|5 to 7|5–7%|between 5 and 7|5 or 6|5/7|5 ± 1|3:1|1 in 5|5*3|2**3|5 * 300|2^3|5²|5m²|½|1½"
    "|Unable to determine for 2023|in 2023|FY2023|Q3 2023|Revenue for 2023|30 June|2023-09-30|[1]"
    "|see note 5|Error 404|10-K|v1.2|1.2.3|1,2345|12,34,56|1,234,56|1 23|0x10|5e|1,5.3"
    "|5 m|5mm|5t|5 b|R$ 5 mil|5 zillion|5 dozen|5 bn million|$5m (in thousands)|5 points|5 mlrd"
    "|1.234 €|Rp 1.234|1,234 Mio|half of 5|twice 5|5 and a half|five|5 hundredths|5 ('000)|5 MB"
    "|$5 EUR|€5m USD|$5%|5% USD|XYZ1,234|GBp 450|$5 cents|5% of 200|$4.2bn ($4,200m)"
    "|$4.2bn (1)|$4.2bn in 2023 and $5bn in 2024|5 per thousand|5 percentile|NaN|inf|5% below cost"
    "|5 June 2023|2023 Q3|2023 revenue|Revenue of 2023|1 in 2000|(5% increase)|(42 stores)|5 pcs"
    "|5<sup>2</sup>|5 over 2000|rose -3%|5 dozens|5 zillions|3 halves|5 tenths|5 fewer widgets"
    "|5 lost customers|5 widgets or more|5 widgets short|5 mlrd widgets|5 tops|5 pips|1 dozen"
    "|1 lower|1 grand|$5 per thousand|$5 per 100|5% widgets|2023 estimates|5 multi-million deals"
    "|1 mill|1 thou|1 off|5 pennies|5 mths|5 Mbps"
)


def read(text):
    quantity = marked_value(f"ANSWER: {text}", "number")
    return quantity and quantity.value


def decisions(*texts, kind="number"):
    return {value_decision(text, kind) for text in texts}


@pytest.mark.parametrize("value", READABLE)
def test_a_number_is_read_with_its_sign_and_scale(value):
    readings = {text: read(text) for text in READABLE[value].split("|")}
    assert {text: each for text, each in readings.items() if each != Decimal(value)} == {}


def test_what_is_not_fully_understood_is_unreadable():
    assert {text: read(text) for text in UNREADABLE.split("|") if read(text) is not None} == {}
    assert read("1" * 100_000) is None


def test_one_value_is_one_decision_however_it_is_written():
    same = decisions(
        "ANSWER: $1.2bn",
        "So:\n**Answer:** 1,200,000,000.00 USD\r\n",
        "ANSWER: 1200 million.",
        "- **Final answer:** 1.2bn",
        "## ANSWER:\n\n1.2bn\n",
        "<answer>ANSWER: 1.2bn</answer>",
        '```json\n{"answer": 1.2e9}\n```',
    )
    # This is the hash that stored runs hold.
    assert same == {f"value_{bytes_hash(b'47868c00/1')[:16]}"}
    assert len(decisions("ANSWER: €5m", "ANSWER: 5 million euros", "ANSWER: EUR 5,000,000")) == 1
    assert len(decisions("ANSWER:  Alder  PLC.", 'ANSWER: "alder plc"', kind="text")) == 1
    assert len(decisions("ANSWER: 5 widgets", "ANSWER: 5")) == 1


def test_other_values_currencies_and_units_are_other_decisions():
    texts = ["$5m", "€5m", "£5m", "C$5m", "-$5m", "$5m per month", "5", "5 days", "5 years", "5%"]
    texts += ["5 feet", "5 inches", "5 dinars", "4.5 stars", "4.5 furlongs"]
    texts += ["1" * 30, "1" * 29 + "2", "-" + "1" * 30, f"-{'1' * 29}2", f"{'1' * 29}2bn"]
    assert len(decisions(*(f"ANSWER: {text}" for text in texts)) - {None}) == len(texts)


def test_an_answer_needs_one_value():
    assert decisions(
        "12",
        "ANSWER:",
        "ANSWER: 3\nANSWER: 3",
        "ANSWER: 3\nFinal answer: 4",
        "ANSWER:\n- 3",
        "ANSWER:\n3\nmillion",
        '{"answer": 3, "answer": 4}',
        '{"answer": 3, "unit": "millions"}',
    ) == {None}


@pytest.mark.slow
@seeded
@given(
    st.integers(1, 10**35),
    st.sampled_from(["{}", "-{}", "({})", "minus {}", "− {}"]),
    st.sampled_from(["", "$", "€", "SEK ", "RMB", "₹"]),
    st.sampled_from([("", 0), ("k", 3), (" million", 6), (" *billion*", 9), (" crore", 7)]),
    st.sampled_from(["", ".", " [1]", " in Q3 2023", " per share"]),
)
def test_a_written_number_reads_back_exactly(cents, sign, currency, scale, trail):
    text = sign.format(f"{currency}{cents // 100:,}.{cents % 100:02}{scale[0]}") + trail
    assert read(text) == Decimal(f"{'' if sign == '{}' else '-'}{cents}e{scale[1] - 2}")


@pytest.mark.slow
@seeded
@given(st.sampled_from("|".join(READABLE.values()).split("|")), st.text("qzjw", min_size=3))
def test_an_unknown_word_anywhere_makes_an_answer_unreadable(text, word):
    words = text.split(" ")
    for place in range(len(words) + 1):
        assert read(" ".join([*words[:place], word, *words[place:]])) is None
