"""The built-in scorers, and the user's own that this process has loaded."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from dfah_protocol.formats.plan import Scorer
from dfah_protocol.records.suite import Case, Suite, given_to_agent, value_type
from dfah_protocol.scores import (
    ACCURACY,
    DENSE_RESULTS,
    RETENTION,
    TOOL_PRECISION,
    TOOL_RECALL,
    UNCLEAR_TOLERANCE,
    UNSUPPORTED_NUMBERS,
    replaced_scorer,
)
from dfah_worker.answers.values import marked_value
from dfah_worker.scoring.facts import expected_facts
from dfah_worker.scoring.support import support_for
from dfah_worker.scoring.truth import expected_answer, expected_tools
from dfah_worker.tools.exchanges import ToolExchange


@dataclass(frozen=True)
class Answer:
    """What a scorer is given. The case has its ground truth in `metadata`."""

    case: Case
    text: str
    # None if no decision could be read. For a value, it is the hash that the evidence holds.
    decision: str | None
    # Each has `name`, `arguments`, `result` and `error`. None if their content was not observed.
    tool_calls: tuple[ToolExchange, ...] | None
    tool_names: tuple[str, ...]
    labels: tuple[str, ...]
    # In a conversation, the answer to each turn that was played.
    turn_texts: tuple[str, ...] = ()


class LoadedScorer(NamedTuple):
    pin: Scorer
    # It takes an Answer. All the scores of a judge share the one `Judge`.
    function: Callable[..., Any]
    # How another process can load it. None for a built-in one.
    reference: str | None = None


class DoubtfulScore(NamedTuple):
    score: float
    # A key of SCORE_DOUBTS.
    doubt: str


def _accuracy(answer: Answer) -> float | DoubtfulScore | None:
    if (expected := expected_answer(answer.case, answer.labels)) is None:
        return None
    kind = value_type(answer.case)
    given = marked_value(answer.text, kind) if kind and answer.decision else answer.decision
    score = float(expected.is_met_by(given))
    return DoubtfulScore(score, UNCLEAR_TOLERANCE) if expected.has_unclear_tolerance else score


def _unsupported_numbers(answer: Answer) -> float | DoubtfulScore | None:
    if answer.tool_calls is None:
        raise LookupError("the results of the agent's tools were not observed")
    results = [call.result for call in answer.tool_calls]
    if (support := support_for(answer.text, results, given_to_agent(answer.case))) is None:
        return None
    share = support.unsupported_share
    return DoubtfulScore(share, DENSE_RESULTS) if support.is_dense else share


def _retention(answer: Answer) -> float | DoubtfulScore | None:
    if not (facts := expected_facts(answer.case)):
        return None
    texts = dict(enumerate(answer.turn_texts or (answer.text,), 1))
    score = sum(fact.is_stated_in(texts.get(fact.turn, "")) for fact in facts) / len(facts)
    is_unclear = any(fact.number and fact.number.has_unclear_tolerance for fact in facts)
    return DoubtfulScore(score, UNCLEAR_TOLERANCE) if is_unclear else score


def _tool_precision(answer: Answer) -> float | None:
    needed, used = expected_tools(answer.case), set(answer.tool_names)
    if needed is None or (needed and not used):
        return None
    return len(needed & used) / len(used) if used else 1.0


def _tool_recall(answer: Answer) -> float | None:
    needed = expected_tools(answer.case)
    return len(needed.intersection(answer.tool_names)) / len(needed) if needed else None


# Raise a version with any change that could give an episode another score.
BUILT_IN = {
    name: LoadedScorer(Scorer(name, version, higher_is_better, is_share=True), function)
    for name, version, higher_is_better, function in (
        (ACCURACY, "1", True, _accuracy),
        (UNSUPPORTED_NUMBERS, "2", False, _unsupported_numbers),
        (RETENTION, "1", True, _retention),
        (TOOL_PRECISION, "1", True, _tool_precision),
        (TOOL_RECALL, "1", True, _tool_recall),
    )
}
# Labels are scored as they always were, so only a suite with values pins the later version.
_OF_LABELS = BUILT_IN[ACCURACY]
_OF_VALUES = _OF_LABELS._replace(pin=replace(_OF_LABELS.pin, version="2"))
_loaded = {each.pin: each for each in (*BUILT_IN.values(), _OF_VALUES)}


def pinned_for(suite: Suite, pins: Sequence[Scorer]) -> tuple[Scorer, ...]:
    """The versions of these scorers that a run of the suite pins."""
    if _OF_LABELS.pin in pins and any(map(value_type, suite.cases)):
        return tuple(_OF_VALUES.pin if pin == _OF_LABELS.pin else pin for pin in pins)
    return tuple(pins)


def outdated(pins: Sequence[Scorer], suite: Suite) -> str | None:
    """Why a plan's built-in scorers can no longer be used, if they cannot."""
    current = pinned_for(suite, [BUILT_IN[pin.name].pin for pin in pins if pin.name in BUILT_IN])
    return replaced_scorer(*({pin.name: pin.version for pin in each} for each in (pins, current)))


def offer(scorer: LoadedScorer) -> None:
    """Let the workers in this process score with it."""
    _loaded[scorer.pin] = scorer


def loaded(pin: Scorer) -> LoadedScorer:
    return _loaded[pin]


def own_references() -> list[str]:
    return list(dict.fromkeys(each.reference for each in _loaded.values() if each.reference))


def lacking(pins: Iterable[Scorer]) -> str | None:
    """Why this process cannot score a plan, if it cannot."""
    for pin in pins:
        if pin not in _loaded:
            remedy = "use the same release" if pin.name in BUILT_IN else "start it with --scorer"
            return f"it lacks version {pin.version} of the scorer {pin.name}; {remedy}"
    return None
