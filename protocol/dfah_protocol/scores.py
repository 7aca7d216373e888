"""Where a case keeps what is needed to score it."""

ACCURACY = "accuracy"
# Keys of a case's metadata. The agent sees the first, and none of the ground truth.
ANSWER_TYPE = "answer_type"
VALUE_TYPES = ("number", "text")
EXPECTED = "expected"
EXPECTED_TOOLS = "expected_tools"
TOLERANCE = "tolerance"
RELATIVE_TOLERANCE = "relative_tolerance"
TRUTH_KEYS = frozenset({EXPECTED, EXPECTED_TOOLS, TOLERANCE, RELATIVE_TOLERANCE})

# By scorer. None if it failed; left out if it has nothing to say about the episode.
Scores = dict[str, float | None]
