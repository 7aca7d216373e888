"""A run's plan as the code uses it, with the public manifest in place of the stored one."""

import sys
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from dfah_protocol.formats.plan import PLAN_FORMAT, Controls, Design, Imported, Price, Production
from dfah_protocol.formats.slices import SliceField
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Suite

MAX_EPISODES = 50_000_000
CASE_HASH_BYTES = 6
_EPISODES_PER_BLOCK = 1024


class Plan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a run will do. Groups are released in the order of `case_ids`."""

    format: int = PLAN_FORMAT
    manifest: Manifest
    design: Design
    suite_cases_total: int
    case_ids: Annotated[tuple[str, ...], Meta(min_length=1)]
    tasks: tuple[str, ...]
    # For episodes that report tokens but no cost.
    price: Price | None = None
    production: Production | None = None
    # Of each case's content, joined in the order of `case_ids`. Empty in a plan that has none.
    case_hashes: bytes = b""
    imported: Imported | None = None
    # How long the agent's hooks may take around an episode, beyond its timeout.
    hooks_s: float = 0.0
    # The tools that the suite declares.
    tool_names: tuple[str, ...] = ()
    # In the order of `case_ids`, with None for a case that has none. Empty if no case has one.
    expected_labels: tuple[str | None, ...] = ()
    slices: tuple[SliceField, ...] = ()
    # Of the ready judge's model, if it is among the scorers.
    judge_price: Price | None = None

    def __post_init__(self) -> None:
        if len(self.tasks) != len(self.case_ids):
            raise ValueError("tasks and case_ids differ in length")
        if len(self.case_hashes) not in (0, CASE_HASH_BYTES * len(self.case_ids)):
            raise ValueError("case_hashes and case_ids differ in length")
        per_case = (self.expected_labels or self.tasks, *(each.values for each in self.slices))
        if any(len(values) != len(self.case_ids) for values in per_case):
            raise ValueError("expected_labels or slices and case_ids differ in length")
        # Decoding makes a string for each case, although a suite has only a few tasks.
        force_setattr(self, "tasks", tuple(map(sys.intern, self.tasks)))

    def case_hash(self, group: int) -> bytes:
        """Empty if the plan has none."""
        return self.case_hashes[group * CASE_HASH_BYTES : (group + 1) * CASE_HASH_BYTES]

    def expected_label(self, case_id: str) -> str | None:
        return self.expected_labels[self.case_ids.index(case_id)] if self.expected_labels else None

    @property
    def groups(self) -> int:
        return len(self.case_ids)

    @property
    def episodes(self) -> int:
        return len(self.case_ids) * self.design.replays

    @property
    def block_episodes(self) -> int:
        """Episodes in a block, the unit in which the store is listed. It holds whole groups."""
        return max(1, _EPISODES_PER_BLOCK // self.design.replays) * self.design.replays


@dataclass(frozen=True)
class PreparedRun:
    """A run that is ready to start, on this machine or on a fleet."""

    plan: Plan
    controls: Controls
    suite: Suite
    # Whether loading the agent gives this suite, so that its workers hold the inputs already.
    suite_is_bound: bool = False
