"""Which cases of two runs are the same, when their suite may have changed between them."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from dfah_protocol.plan import Plan

_Content = tuple[str, bytes]


@dataclass(frozen=True)
class SuiteChanges:
    # By id if a plan has no hashes of its cases, and an edit then shows only if it changed the
    # task. Also if a run was imported: logs never hold all of a case, and some hold only its id.
    paired_by: Literal["content", "id"]
    added: list[str]
    removed: list[str]
    edited: list[str]
    # The id in A and the id in B, of each case that changed in nothing else.
    renamed: dict[str, str]


def _contents(plan: Plan, has_hashes: bool) -> dict[str, _Content]:
    return {
        case_id: (plan.tasks[group], plan.case_hash(group) if has_hashes else b"")
        for group, case_id in enumerate(plan.case_ids)
    }


def _renamed(a: dict[str, _Content], b: dict[str, _Content]) -> dict[str, str]:
    """Ids that are row numbers change whenever a row is inserted."""
    moved = [case_id for case_id in a if b.get(case_id) != a[case_id]]
    if not moved:
        return {}
    in_a, in_b = Counter(a.values()), Counter(b.values())
    ids = {
        content: case_id for case_id, content in b.items() if in_a[content] == in_b[content] == 1
    }
    return {case_id: ids[a[case_id]] for case_id in sorted(moved) if a[case_id] in ids}


def pair_cases(plan_a: Plan, plan_b: Plan) -> tuple[dict[str, str], SuiteChanges]:
    """The id in B of each case of A that is the same there, and what else is known to differ."""
    imported = {plan.imported is not None for plan in (plan_a, plan_b)}
    # An import hashes other things than a suite does.
    has_hashes = bool(plan_a.case_hashes and plan_b.case_hashes) and len(imported) == 1
    a, b = _contents(plan_a, has_hashes), _contents(plan_b, has_hashes)
    renamed = _renamed(a, b) if has_hashes else {}
    pairs = {case_id: case_id for case_id in a if b.get(case_id) == a[case_id]} | renamed
    left_a, left_b = a.keys() - pairs.keys(), b.keys() - set(pairs.values())
    # A plan holds only its sample, so a case that it lacks may still be in its suite.
    is_whole_a, is_whole_b = (plan.groups == plan.suite_cases_total for plan in (plan_a, plan_b))
    return pairs, SuiteChanges(
        paired_by="content" if has_hashes and not any(imported) else "id",
        added=sorted(left_b - left_a) if is_whole_a else [],
        removed=sorted(left_a - left_b) if is_whole_b else [],
        edited=sorted(left_a & left_b),
        renamed=renamed,
    )
