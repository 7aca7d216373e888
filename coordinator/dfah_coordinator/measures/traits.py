"""What is true of one case, as short keys. A figure leads to the cases that have its trait.

A key is a kind, such as `dar`, or a kind and a name, such as `skipped:screen`.
"""

from collections.abc import Iterator
from functools import lru_cache
from statistics import fmean

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.scores import case_scores, failed_by_itself, scale_of
from dfah_coordinator.measures.tool_calls import failed_tools
from dfah_coordinator.measures.tool_variation import variations_of
from dfah_protocol.formats.pack import Outcome
from dfah_protocol.plan import Plan
from dfah_protocol.records.report import CaseReport

# Only then are all calls known, so that a tool which the case does not name was never called.
ELIGIBLE = "eligible"
NO_DECISION = "no decision"


def confusion_trait(expected: str, decided: str) -> str:
    return f"confusion:{expected} → {decided}"


def report_traits(case: CaseReport) -> Iterator[str]:
    """A measure's name is the trait of the cases that fall short in it."""
    tar = case.tar
    if tar.strong < 1:
        shares = {"tar_seq": tar.seq, "tar_bag": tar.bag, "tar_set": tar.set}
        yield "tar_strong"
        yield from (name for name, share in shares.items() if share < 1)
    if case.has_decision_flip:
        yield "dar"
    if case.gap:
        yield "gap"
    if case.unanimous_with_path_change:
        yield "flagged"


@lru_cache(maxsize=4096)
def _tool_traits(paths: frozenset[tuple[str, ...]], is_eligible: bool) -> frozenset[str]:
    traits = {f"called:{tool}" for path in paths for tool in path}
    # The calls of a replay that failed are cut short, which is not a skip.
    for tool, variation in variations_of(paths) if is_eligible else ():
        if variation != "cases":
            traits |= {f"{variation}:{tool}", f"varied:{tool}"}
    return frozenset({*traits, ELIGIBLE} if is_eligible else traits)


def _failure_traits(group: Group, outcomes: list[Outcome]) -> Iterator[str]:
    yield from (f"reason:{reason}" for reason in group.reasons)
    for kind, attempts in (("error", outcomes), ("refilled", group.superseded)):
        for each in attempts:
            if each.error_kind is not None:
                yield from ("failure", f"{kind}:{each.error_kind}")


class Traits:
    """Gives the traits of the groups of one plan."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        has_more = plan.expected_labels or plan.slices
        self._places = {each: n for n, each in enumerate(plan.case_ids)} if has_more else {}

    def __call__(self, group: Group) -> frozenset[str]:
        outcomes = [each for each in group.replays if each]
        paths = frozenset([each.tool_names for each in outcomes])
        traits = [*_failure_traits(group, outcomes), *self.score_traits(group)]
        if failed := failed_tools(outcomes):
            traits += ["failed_call", *(f"failed:{tool}" for tool in failed)]
        if group.report is not None:
            traits += report_traits(group.report)
        if self._places:
            traits += self._suite_traits(self._places[group.case_id], outcomes)
        of_tools = _tool_traits(paths, group.report is not None)
        return of_tools.union(traits) if traits else of_tools

    def score_traits(self, group: Group) -> Iterator[str]:
        """For each score that is not the best there is."""
        for scorer in self._plan.design.scorers:
            scale, scores = scale_of(scorer), case_scores(group, scorer)
            best = scale.highest if scorer.higher_is_better else scale.lowest
            if scores.missing or (scores.counted and fmean(scores.counted) != best):
                yield f"score:{scorer.name}"

    def _suite_traits(self, place: int, outcomes: list[Outcome]) -> Iterator[str]:
        plan = self._plan
        if plan.expected_labels and (expected := plan.expected_labels[place]) is not None:
            for each in outcomes:
                if each.decision is not None or failed_by_itself(each):
                    yield confusion_trait(expected, each.decision or NO_DECISION)
        for field in plan.slices:
            if (value := field.values[place]) is not None:
                yield f"slice:{field.name}={value}"
