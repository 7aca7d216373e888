"""Takes off what Markdown, HTML and LaTeX put around the words of an answer."""

import re

_MARKUP = re.compile(
    r"""
      [*`\u200b\ufeff\ufe0f] | (?<![^\W_])_++ | (?<!_)_++(?![^\W_])
    | </?(?:b|i|u|p|em|strong|code|h[1-6]|br|answer|final|final_answer|output|response|result)\ ?/?>
    | <\|(?:im_end|eot_id|end|return|(?:begin|end)_of_(?:box|solution)|(?:START|END)_RESPONSE)\|>
    | <\|endoftext\|> | <end_of_turn> | </s>\s*+\Z
    """,
    re.VERBOSE | re.IGNORECASE,
)
# What may stand before a marker on its line: a heading, a quotation, a bullet or an emblem.
LINE_START = r"(?:[^\S\n]|[#>+•\-✅🚨⚠➡→👉]|\d{1,2}[.)]\ )*+"


def without_markup(text: str) -> str:
    return _MARKUP.sub("", text.replace("\\_", "_"))
