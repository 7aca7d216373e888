"""The decision in an answer, as models and frameworks write it."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfah._shadow.settings import case_rules
from dfah.parse import parse_decision
from dfah_worker.answers.content import answer_text
from dfah_worker.answers.decisions import marked_label
from dfah_worker.answers.labels import typed_label
from dfah_worker.answers.reasoning import without_reasoning
from dfah_worker.answers.values import value_decision

LABELS = ("escalate", "dismiss", "needs_review")
REASONING = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("<THINKING>", "</THINKING>"),
    ("<think>", "</thinking>"),
    ('<thinking mode="deep">', "</thinking>"),
    ("<think><analysis>", "</think>"),
    ("<think><think></think>", "</think>"),
    ("<reasoning>", "</reasoning>"),
    ("<internal_reasoning>", "</internal_reasoning>"),
    ("<chain-of-thought>", "</chain-of-thought>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("```thinking", "```\n"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<planning>", "</planning>"),
    ("&lt;think&gt;", "&lt;/think&gt;"),
    ("analysisWe must decide.", "assistantfinal"),
    ("Here is my thought process:", "Here is my response:"),
]
DECORATED = [
    "**DECISION: dismiss**",
    "**DECISION:** dismiss",
    "**Decision**: *Dismiss*.",
    "__DECISION: dismiss__",
    "`DECISION: dismiss`",
    "DECISION: `dismiss`",
    'DECISION: "dismiss"',
    "## DECISION: dismiss ##",
    "## Decision\r\n\r\n**dismiss**",
    "- **Final decision:** dismiss",
    "<answer>DECISION: dismiss</answer>",
    "DECISION: dismiss\nSo, again:\nDECISION: dismiss",
    '```json\n{"decision": "dismiss"}\n```',
    'Here it is:\n```\n{"why": "a `b`", "Decision": "DISMISS", "label": "benign"}\n```\nDone.',
    '{"label": "dismiss"}',
    "**Dismiss**",
    "It is benign. **DECISION: dismiss**",
    "<decision>dismiss</decision>",
    "DECISION: dismiss ✅",
    "DECISION: dismiss</s>",
]


def read(text):
    return marked_label(text, LABELS, decorated=True)


@pytest.mark.parametrize(("start", "end"), REASONING)
def test_reasoning_is_never_the_answer(start, end):
    draft = f"{start}\nDECISION: escalate\n"
    shadow = case_rules(LABELS, (), None).decide
    for unanswered in [draft + end, draft + end + "**No idea.**", *([draft] if start else [])]:
        assert read(unanswered) is shadow(unanswered) is marked_label(unanswered, LABELS) is None
        assert parse_decision(unanswered, LABELS)[0] is value_decision(unanswered, "text") is None
    assert marked_label(f"{draft}{end}DECISION: dismiss", LABELS) == "dismiss"
    assert typed_label(f'{draft}{end}{{"decision": "dismiss"}}') == "dismiss"
    assert value_decision(f"{draft}{end}ANSWER: 5", "number") == value_decision(
        "ANSWER: 5", "number"
    )
    assert {reader(draft + end + each) for each in DECORATED for reader in (read, shadow)} == {
        "dismiss"
    }


@pytest.mark.parametrize("text", DECORATED)
def test_decoration_is_read_only_where_it_is_asked_for(text):
    assert read(text) == "dismiss"
    assert marked_label(text, LABELS) is parse_decision(text, LABELS)[0] is None


@pytest.mark.parametrize(
    "text",
    [
        "DECISION: escalate\n**DECISION: dismiss**",
        "DECISION: escalate\n**DECISION: dismiss** (on second thoughts)",
        "DECISION: escalate\nNo, wait. DECISION: dismiss",
        'DECISION: escalate\n```json\n{"decision": "dismiss"}\n```',
        '{"decision": "escalate", "decision": "dismiss"}',
        '{"decision": "escalate", "label": "dismiss"}',
        '{"draft": {"decision": "dismiss"}}',
        "**DECISION: dismiss** or escalate",
        "**DECISION: not dismiss**",
        "DECISION: dismiss?",
        "~~DECISION: dismiss~~",
        "Previous decision: dismiss",
        "DECISION: maybe\n**DECISION: dismiss**",
    ],
)
def test_two_decisions_or_a_doubtful_one_are_none(text):
    assert read(text) is None


@pytest.mark.parametrize("name", ["reason", "plan"])
def test_a_tag_that_may_explain_an_answer_is_reasoning_only_around_a_draft(name):
    assert read(f"<{name}>\nDECISION: escalate\n</{name}>\nUnsure.") is None
    explained = f"<{name}>It is 5% above the limit.</{name}>\nDECISION: dismiss"
    assert without_reasoning(explained) == explained


def test_a_strict_reading_is_contradicted_by_a_decorated_decision():
    assert marked_label("DECISION: escalate\n**DECISION: dismiss**", LABELS) is None


def test_speaking_of_a_marker_or_a_tag_changes_nothing():
    assert read("Say DECISION: escalate or DECISION: dismiss\nDECISION: dismiss") == "dismiss"
    assert read("It has no `<think>` tag.\n_DECISION: needs\\_review_") == "needs_review"


class Text(str):
    """As LangChain's `message.text` is."""


DRAFT, FINAL = "DECISION: escalate", "DECISION: dismiss"


@pytest.mark.parametrize(
    "answer",
    [
        Text(FINAL),
        [{"type": "thinking", "thinking": DRAFT}, {"type": "text", "text": FINAL}],
        [{"type": "reasoning", "text": DRAFT}, FINAL],
        [{"text": DRAFT, "thought": True}, {"text": FINAL}],
        [{"reasoningContent": {"reasoningText": {"text": DRAFT}}}, {"text": FINAL}],
        [{"type": "text", "text": text} for text in ("Clean.", "DECISION: ", "dismiss", "Bye.")],
        SimpleNamespace(role="assistant", content=[SimpleNamespace(type="text", text=FINAL)]),
    ],
)
def test_content_blocks_are_read_without_their_reasoning(answer):
    assert type(text := answer_text(answer)) is str
    assert (read(text), typed_label(answer)) == ("dismiss", None)


def test_a_block_that_is_not_understood_leaves_no_text():
    assert answer_text([{"type": "musing", "text": DRAFT}, {"type": "text", "text": FINAL}]) is None
    assert answer_text([{"role": "user", "content": DRAFT}]) is None


@pytest.mark.slow
@settings(derandomize=True, max_examples=40)
@given(st.lists(st.sampled_from([*DECORATED, DRAFT, "\n", "x", "<analysis>", "{", "**"])))
def test_nothing_that_reasoning_holds_changes_the_decision(pieces):
    thought = " ".join(pieces)
    assert read(f"<think>{thought} </think>DECISION: needs_review") == "needs_review"
    assert read(f"<think>{thought}") is None
