"""A rubric: what answers are graded on, by people or by a judge."""

from typing import Annotated

from msgspec import Meta, Struct

from dfah_protocol.records.base import Text

MOST_CRITERIA = 30
_End = Annotated[float, Meta(ge=-1e6, le=1e6)]


class Rubric(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # By name: what earns which grade.
    criteria: Annotated[dict[str, Text], Meta(min_length=1, max_length=MOST_CRITERIA)]
    lowest: _End = 1
    highest: _End = 5
    # The only tasks whose answers are graded. Empty for all.
    tasks: tuple[Text, ...] = ()
    # The file of the ready agent whose model grades.
    judge: Text | None = None

    def __post_init__(self) -> None:
        if self.lowest >= self.highest:
            raise ValueError("lowest is the worst grade, so it must be less than highest")
