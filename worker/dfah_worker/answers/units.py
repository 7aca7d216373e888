"""The scales, currencies and units that may stand beside a number."""

import re
from collections.abc import Iterable

# The currencies that a sign or word may mean, the likeliest first. Empty if none is stated.
Currency = tuple[str, ...]


def _table(text: str) -> dict[str, str]:
    """From entries `meaning: spelling, spelling`, between semicolons."""
    entries = (entry.split(":") for entry in text.split(";"))
    return {
        word.strip(): meaning.strip() for meaning, words in entries for word in words.split(",")
    }


def any_of(words: Iterable[str]) -> str:
    """A pattern that tries the longest word first."""
    return "|".join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))


# The power of ten that each word stands for. A negative one makes the number a rate.
POWERS = {
    word: int(power)
    for word, power in _table(
        """2: hundred; 3: k, thousand, tsd, 千; 4: 万, 萬; 5: lakh, lac;
        6: m, mm, mn, mil, mio, mln, million, millionen, 百万; 7: cr, crore; 8: 亿, 億;
        9: b, bn, bil, bln, mrd, mld, billion, milliard, milliarden, thousand million;
        10: thousand crore; 12: t, tn, trn, trillion, lakh crore, lakh cr, 万亿; 15: quadrillion;
        -2: %, percent, per cent, per-cent, pct, pp, p.p., ppt, percentage point,
        percentage-point, percent point, percentage pt, pct point, % point, %-point, % pt, %pt;
        -3: ‰, per mille, per mil; -4: ‱, bp, basis point, basis-point, basis pt; -6: ppm"""
    ).items()
}

_CODES = """USD EUR GBP JPY CHF CAD AUD NZD CNY HKD SGD TWD KRW INR IDR MYR PHP THB VND PKR BDT LKR
    SEK NOK DKK ISK PLN CZK HUF RON BGN RUB UAH KZT TRY ILS AED SAR QAR KWD BHD OMR JOD EGP MAD ZAR
    NGN KES GHS BRL MXN ARS CLP COP PEN UYU BTC ETH USDT USDC"""
_DOLLARS = "USD CAD AUD NZD HKD SGD TWD MXN ARS CLP COP"
# Signs and codes keep their case: GBp is a hundredth of GBP.
_SIGNS = {code: code for code in _CODES.split()} | _table(
    f"""{_DOLLARS}: $; USD: US$, U.S.$, $US, usd; EUR: €, eur; GBP: £, gbp; JPY CNY: ¥;
    JPY: JP¥, 円; CNY: RMB, Rmb, CNH, CN¥, 元; CAD: C$, CA$, Can$; AUD: A$, AU$; NZD: NZ$;
    HKD: HK$; SGD: S$;
    TWD: NT$; BRL: R$; MXN: MX$, Mex$; INR: ₹; INR PKR LKR: Rs, Rs.; KRW: ₩; RUB: ₽; TRY: ₺;
    ILS: ₪; NGN: ₦; PHP: ₱; THB: ฿; VND: ₫; UAH: ₴; IDR: Rp; MYR: RM; PLN: zł; CZK: Kč;
    CHF: SFr, SFr., Fr.; SEK NOK DKK ISK: kr, kr.; BTC: ₿"""
)
_NAMES = _table(
    f"""{_DOLLARS}: dollar; USD: us dollar, u.s. dollar; CAD: canadian dollar;
    AUD: australian dollar; HKD: hong kong dollar; SGD: singapore dollar; EUR: euro;
    GBP: pound, pound sterling, pounds sterling, sterling, british pound; JPY: yen, japanese yen;
    CNY: yuan, renminbi, chinese yuan; INR PKR LKR: rupee; INR: indian rupee; ZAR: rand;
    CHF: swiss franc, franc; KRW: won, korean won; BRL: reais; RUB: rouble, ruble; SEK: kronor;
    NOK DKK: kroner; MXN ARS CLP COP PHP: peso; AED MAD: dirham; SAR QAR: riyal; TRY: lira;
    KWD BHD JOD: dinar; ILS: shekel; MYR: ringgit; NGN: naira; PLN: zloty; HUF: forint; THB: baht;
    IDR: rupiah; KES: shilling; UAH: hryvnia; BTC: bitcoin"""
)
CURRENCY_SIGN = any_of(_SIGNS)
CURRENCY = rf"(?:(?i:(?:{any_of(_NAMES)})s?)|{CURRENCY_SIGN})(?![A-Za-z])"
# Where these are used, 1.234 is often a thousand and more.
DECIMAL_COMMA = frozenset(
    {"EUR", "BRL", "IDR", "VND", "SEK", "NOK", "DKK", "ISK", "PLN", "CZK", "HUF", "RON", "TRY"}
    | {"RUB", "ARS", "CLP", "COP"}
)

# What a number measures. Five days are not five years.
MEASURES = _table(
    """second: second, sec; millisecond: ms, millisecond; minute: minute, min; hour: hour, hr;
    day: day; business day: business day, trading day, working day; week: week; month: month;
    quarter: quarter; year: year, yr; kg: kg, kilogram; gram: gram; tonne: tonne, metric ton;
    ton: ton; lb: lb; oz: oz, ounce; km: km, kilometre, kilometer; metre: metre, meter; cm: cm;
    mile: mile; litre: litre, liter; gallon: gallon; barrel: barrel, bbl; kwh: kwh; mwh: mwh;
    gwh: gwh; twh: twh; gw: gw; mw: mw; sq ft: sq ft, square feet; sq m: sq m, square metre;
    acre: acre; hectare: hectare; celsius: °c; fahrenheit: °f; degree: degree; inch: inch, inches;
    foot: foot, feet; pint: pint; quart: quart; semester: semester;
    yard: yard; bushel: bushel; watt: watt; volt: volt; byte: byte; night: night;
    fortnight: fortnight; decade: decade; century: century, centuries"""
)
# Things that are counted. They add nothing to a number: 42 stores are 42.
_COUNTED = """share unit employee people person staff worker fte customer client user subscriber
    member store branch branches location site office country countries company companies business
    businesses entity entities subsidiary subsidiaries segment product item order transaction
    transfer trade contract account loan claim invoice alert case match matches hit record row
    payment filing report document vehicle patient director holding position stock bond fund vote
    error event incident ticket call visit word page file result deal property properties policy
    policies"""
COUNTED = any_of(_COUNTED.split())
# Words that say what a figure is, and leave its sign and size alone.
PLAIN_WORDS = """the a an its their total net gross operating adjusted reported diluted basic annual
    average final consolidated overall revenue revenues sales income profit earnings eps ebit ebitda
    margin ratio rate yield return spread price value amount figure answer result balance cash flow
    free assets equity debt capex cost costs expenses dividend interest tax volume count number sum
    headcount growth increase gain close closing open market cap adj gaap audited unaudited
    roe roa roi roic roce irr npv cagr apr apy wacc p/e pe p/b ev fcf aum nav ltv dscr nim cet1 arr
    current quick sharpe beta alpha volatility duration leverage liquidity coverage turnover payout
    multiple capital working enterprise book fair present future effective nominal compound median
    mean weighted expected implied liabilities inventory receivables payables principal coupon fee
    fees premium refund salary budget exposure probability correlation variance risk due overdue
    late remaining payable"""


def currency_of(word: str) -> Currency:
    name = word.casefold()
    codes = _SIGNS.get(word) or _NAMES.get(name) or _NAMES.get(name.removesuffix("s"), "")
    return tuple(codes.split())


def common_currency(first: Currency, second: Currency) -> Currency | None:
    """What both may mean. None if they contradict each other."""
    if not first or not second:
        return first or second
    return tuple(code for code in first if code in second) or None
