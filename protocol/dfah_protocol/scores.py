"""A scorer as a plan pins it, and where a case keeps what is needed to score it."""

from msgspec import Struct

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


class Scorer(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """It names no code to import: a worker scores only with what it was started with."""

    name: str
    version: str
    higher_is_better: bool = True
    # Whether every score lies between 0 and 1.
    is_share: bool = False
