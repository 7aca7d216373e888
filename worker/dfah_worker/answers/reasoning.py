"""Takes a model's reasoning out of its text. A draft in there is never the answer."""

import re

_NAMES = (
    r"(?:(?:inner|internal|hidden|private|redacted|chain[_-]of)[_-])?"
    r"(?:think|thinking|thoughts?|reasoning|monologue|reflection|deliberation|analysis|draft"
    r"|scratch[_-]?pad|planning|brainstorm(?:ing)?|contemplat(?:or|ion)|思考)(?:[_-](?:process|content|block|steps?|trace))?"
)
# Each has the group `name`, and the group `end` if it closes the reasoning.
_TAGS = (
    rf"[<◁]\|?(?P<end>/ ?)?(?:\w{{1,16}}:)?(?P<name>{_NAMES})(?:\s[^<>]{{0,200}}(?<!/))?\|?[>▷]",
    rf"&lt;(?P<end>/)?(?P<name>{_NAMES})&gt;",
    r"\[(?P<end>/)?(?P<name>think|thinking|thought)\](?!\()",
    rf"<\|?(?:begin|start|(?P<end>end))_(?:of_)?(?P<name>{_NAMES})\|?>",
    r"<\|(?P<name>channel)>",
    r"<(?P<name>channel)(?P<end>\|)>",
)
_EACH_TAG = [re.compile(tag, re.IGNORECASE) for tag in _TAGS]
_FENCED = re.compile(
    rf"^```(?:{_NAMES})[ \t\r]*\n.*?(?:^```[ \t\r]*$|\Z)|<details type=\"reasoning\".*?"
    r"(?:</details>|\Z)"
    # These two tags also hold parts of an answer, so they are reasoning only around a draft.
    r"|<(?P<name>reason|plan)>(?=[^<]*?(?-i:DECISION|ANSWER)[*_`]*+:)[^<]*+</(?P=name)>",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
_CHANNEL = "<|channel|>"
_FINAL_MESSAGE = re.compile(r"\s*final\b.{0,80}?<\|message\|>(.*?)(?:<\|\w+\|>|\Z)", re.DOTALL)
# Reasoning with no tags: how the text starts, and the words after which the answer follows.
_UNTAGGED = (
    # Harmony's channels, from a server that drops the special tokens.
    (re.compile(r"analysis(?=[A-Z])|.*assistantfinal", re.DOTALL), "assistantfinal"),
    (re.compile(r"\s*Here is my thought process:"), "Here is my response:"),
    (re.compile(r"\s*Thinking\.\.\.\r?\n.*\.\.\.done thinking\.", re.DOTALL), "...done thinking."),
)
# Nearly all answers have none of these, and one search is enough for them.
_HINT = re.compile(r"[<◁\[]|&lt;|```|analysis|assistantfinal|Here is my thought|done thinking")


def without_reasoning(text: str) -> str:
    """Reasoning that is never closed runs to the end, and a lone closing tag from the start."""
    if not _HINT.search(text):
        return text
    answer = _FENCED.sub("\n", _outside_tags(_final_channel(text)))
    for start, last_words in _UNTAGGED:
        if start.match(answer):
            answer = answer.rpartition(last_words)[2] if last_words in answer else ""
    return text if answer == text else answer.strip()


def _final_channel(text: str) -> str:
    if _CHANNEL not in text:
        return text
    finals = map(_FINAL_MESSAGE.match, text.split(_CHANNEL)[1:])
    return "\n".join(found[1] for found in finals if found)


def _outside_tags(text: str) -> str:
    tags = sorted((tag for each in _EACH_TAG for tag in each.finditer(text)), key=re.Match.start)
    kept: list[str] = []
    position, depth, opened = 0, 0, ""
    for tag in tags:
        # A tag between backticks is being spoken of.
        if text[tag.start() - 1 : tag.start()] == "`" == text[tag.end() : tag.end() + 1] and (
            not text.startswith("``", tag.end())
        ):
            continue
        # Models close <think> with </thinking> too.
        name, closes = tag["name"].lower()[:5], bool(tag.groupdict().get("end"))
        if depth:
            depth += (name == opened) * (-1 if closes else 1)
        elif closes:
            kept.clear()
        else:
            kept.append(text[position : tag.start()])
            depth, opened = 1, name
        position = tag.end()
    return "\n".join(kept if depth else [*kept, text[position:]])
