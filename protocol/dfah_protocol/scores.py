"""Where a case keeps what is needed to score it, and what can make a score doubtful."""

from collections.abc import Mapping

ACCURACY = "accuracy"
UNSUPPORTED_NUMBERS = "unsupported_numbers"
RETENTION = "retention"
TOOL_PRECISION = "tool_precision"
TOOL_RECALL = "tool_recall"
# Every score of the ready judge is named with this, so that none can pass for a person's grade.
MODEL_JUDGED = "model_judged_"
UNSUPPORTED_CLAIMS = "unsupported_claims"
# Keys of a case's metadata. The agent sees the first, and none of the ground truth.
ANSWER_TYPE = "answer_type"
VALUE_TYPES = ("number", "text")
# The answer type of a case that has no decision, such as a report.
FREE_TEXT = "free_text"
EXPECTED = "expected"
EXPECTED_FACTS = "expected_facts"
EXPECTED_TOOLS = "expected_tools"
TOLERANCE = "tolerance"
RELATIVE_TOLERANCE = "relative_tolerance"
TRUTH_KEYS = frozenset({EXPECTED, EXPECTED_FACTS, EXPECTED_TOOLS, TOLERANCE, RELATIVE_TOLERANCE})

# By scorer. None if it failed; left out if it has nothing to say about the episode.
Scores = dict[str, float | None]

# Why a score or a value may mislead. An outcome stores the name, and a warning gives the text.
DENSE_RESULTS = "dense_results"
UNCLEAR_TOLERANCE = "unclear_tolerance"
MIXED_READERS = "mixed_readers"
UNPRICED_JUDGE = "unpriced_judge"
SCORE_DOUBTS = {
    UNPRICED_JUDGE: (
        "the judge's cost is unknown, so the total counts the episode's whole reservation, if it "
        "had one; give the judge's model a price with --prices, and have it report its usage"
    ),
    MIXED_READERS: (
        "a number was read for a run that release 0.2.0 began. That release read currencies, units "
        "and some scales otherwise, so one answer may count as two; start a new run"
    ),
    DENSE_RESULTS: (
        "the tool results hold so many numbers that chance would support most figures like the "
        "answer's, so unsupported_numbers may be too low; return fewer rows, or ask for more digits"
    ),
    UNCLEAR_TOLERANCE: (
        "the tolerance does not fit the expected answer, so accuracy may be wrong; write its unit, "
        "as in `tolerance: 0.5%` for 12.5%, `tolerance: 0.1bn` or `relative_tolerance: 2%`"
    ),
}
# The versions of built-in scorers that have been replaced, and what was wrong with each.
REPLACED_SCORERS = {
    (ACCURACY, "1"): "misread the sign, scale or currency of some values",
    (UNSUPPORTED_NUMBERS, "1"): "let dates and figures in other units support a number",
}


def replaced_scorer(pinned: Mapping[str, str], current: Mapping[str, str]) -> str | None:
    """Why a run cannot go on with today's scorers, if it cannot. Both give versions by name."""
    for name, version in pinned.items():
        if current.get(name, version) != version and (name, version) in REPLACED_SCORERS:
            return (
                f"it pinned version {version} of the scorer {name}, which "
                f"{REPLACED_SCORERS[name, version]}, and its scores cannot be mixed with those of "
                f"version {current[name]}. Finish it with the release that began it, or start a "
                "new run"
            )
    return None


def spellings(answer: object) -> tuple[str, ...]:
    """YAML reads several words as each boolean, so a boolean stands for any of them."""
    if isinstance(answer, bool):
        return ("yes", "true", "on") if answer else ("no", "false", "off")
    return (str(answer),)
