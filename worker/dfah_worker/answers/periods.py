"""Patterns for dates and periods, whose digits are no quantities."""

YEAR = r"(?:19|20)\d\d"
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|(?-i:May|MAY)|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\b\.?"
)
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_MONTH_NUMBER = r"(?:1[0-2]|0?[1-9])"
_TIME = r"(?:2[0-3]|[01]?\d):[0-5]\d(?::\d\d(?:\.\d+)?)?(?:\ ?[ap]m|Z|[-+]\d\d:?\d\d)?"
_YEARS = rf"{YEAR}(?:[-–/](?:{YEAR}|\d\d))?"
_PART = r"(?:Q[1-4]|[1-4]Q|H[12]|[12]H|9M(?=\ ?(?:FY|20)))"
# A figure may follow a month's name, as in "in March 12 million were sold".
_NO_FIGURE = r"(?![.,]?\d|\ ?(?:%|per\ ?cent|bps?\b|[mb]n\b|thousand|[mb]illion))"
# Both need the flags VERBOSE and IGNORECASE.
DATE = rf"""(?<![\w$€£¥₹])(?<!\d[.,])(?:
      {YEAR}(?:-{_MONTH_NUMBER}-|/{_MONTH_NUMBER}/|\.{_MONTH_NUMBER}\.){_DAY}(?:[T\ ]{_TIME})?
    | {_DAY}(?:/{_DAY}/(?:{YEAR}|\d\d)|\.{_DAY}\.{YEAR}|-{_DAY}-{YEAR})
    | {_DAY}-{_MONTH}-(?:{YEAR}|\d\d)
    | (?:{_DAY}\ ?[-–]\ ?)?{_DAY}\.?\ (?:of\ )?{_MONTH}(?:,?\ {YEAR})?
    | {_MONTH}(?:\ {_DAY}(?:[-–]{_DAY})?(?:,?\ {YEAR})?|,?[\ -]{YEAR}|(?:-|\ ['’])\d\d){_NO_FIGURE}
    | {_MONTH_NUMBER}/{YEAR} | {YEAR}[-\ ]?{_PART} | {_YEARS}(?<=[-–/]\d\d) | {YEAR}[-–/]{YEAR}
    | {_PART}(?:[\ -](?:of\ )?(?:FY\ ?)?{_YEARS}|\ ?(?:FY|['’])?\d\d(?<!\ \d\d)|{YEAR})?
    | (?:FY|CY|fiscal(?:\ year)?)\ ?['’]?(?:{_YEARS}|\d\d(?:[-–/]\d\d)?)[AE]?
    | {_TIME} | \d\d?\ ?[ap]m
    )(?![\w%]|\.\d)"""
SPAN = r"""\b(?:
      (?:trailing|last|past|next|previous|prior|first|latest|rolling)\ \d{1,3}
        [\ -](?:day|week|month|quarter|year)s?
    | (?:\d\d?|three|six|nine|twelve|52)\ (?:months|weeks)(?=\ (?:ended|ending))
    | \d{1,3}-(?:hour|day|week|month|quarter|year|yr)
    )\b"""
MONTH = rf"\b{_MONTH}"
