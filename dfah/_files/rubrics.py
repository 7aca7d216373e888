"""Reads a rubric."""

import re

from msgspec.structs import replace

from dfah._files import Document
from dfah._files.text import normal_name, shown
from dfah_protocol.scores import UNSUPPORTED_CLAIMS
from dfah_worker.scoring.rubric import Rubric

# The columns of a grading sheet that hold no grade.
SHEET_COLUMNS = (
    *("item", "variant", "case_id", "replay", "grader", "criterion", "note"),
    *("question", "reference_answer", "tool_calls", "answer"),
)
_NAME = re.compile(r"\w{1,48}")


def rubric_in(document: Document) -> Rubric:
    """Its criteria are named as a sheet's columns are: `Risk awareness` is `risk_awareness`."""
    rubric, criteria = document.fit(Rubric), dict[str, str]()
    for written, text in rubric.criteria.items():
        name, where = normal_name(written), ("criteria", written)
        if not _NAME.fullmatch(name):
            raise document.error(where, "name a criterion with up to 48 letters, digits and spaces")
        if name in (*criteria, *SHEET_COLUMNS, UNSUPPORTED_CLAIMS):
            raise document.error(where, f"the name {shown(name)} is taken; choose another")
        criteria[name] = text.strip()
    return replace(rubric, criteria=criteria)
