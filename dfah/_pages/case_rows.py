"""One line of a list of cases: what it shows, and what it is filtered and sorted by."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from dfah._pages import wording
from dfah._pages.text import format_metric, isolated
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.review import finding_of
from dfah_coordinator.measures.scores import case_scores
from dfah_coordinator.measures.similarity import path_similarity
from dfah_coordinator.measures.traits import Traits, report_traits
from dfah_protocol.plan import Plan
from dfah_protocol.records.report import CaseReport

_ORDER = {kind: position for position, kind in enumerate(wording.CASE_KINDS)}


class Profile(NamedTuple):
    """All but a case's id. Most cases of a large run share theirs with many others."""

    task: str
    # A Finding, or `ineligible`.
    finding: str
    decisions: str
    traits: frozenset[str]
    dar: float | None = None
    tar_seq: float | None = None
    tar_strong: float | None = None
    similarity: float | None = None

    @property
    def rank(self) -> tuple[int, bool, float, float, float, float, str]:
        """The order of review. Where nothing varied, a case that went wrong comes first."""
        went_wrong = any(t.startswith(("score:", "production:", "failure")) for t in self.traits)
        is_quiet = self.finding in ("none", "ineligible") and not went_wrong
        shares = self.similarity or 0, self.dar or 1, self.tar_seq or 0, self.tar_strong or 0
        return _ORDER[self.finding], is_quiet, *shares, self.task

    @property
    def shortfalls(self) -> str:
        """What is wrong with a case besides any variation, since a steady case may be wrong too."""
        scores = sorted(each[6:] for each in self.traits if each.startswith("score:"))
        said = ["below the best " + ", ".join(map(isolated, scores))] if scores else []
        if any(each.startswith("production:") for each in self.traits):
            said.append("differs from production")
        return "; ".join(said)

    @property
    def tools(self) -> list[str]:
        return [each.partition(":")[2] for each in self.traits if each.startswith("called:")]


def profile_of_report(case: CaseReport) -> Profile:
    """For a report that is apart from its run."""
    traits, tar = frozenset(report_traits(case)), case.tar
    return Profile(case.task, finding_of(case), "—", traits, case.dar, tar.seq, tar.strong)


class Profiler:
    """Describes the groups of one plan."""

    def __init__(self, plan: Plan) -> None:
        self._traits, self._scorers = Traits(plan), plan.design.scorers
        runs = plan.production.runs if plan.production else ()
        self._production = dict(zip(plan.case_ids, runs, strict=False))
        # An amount times its sign is lowest where it is worst.
        self.signs = dict.fromkeys(wording.USAGE_NAMES, -1) | {
            f"score:{each.name}": 1 if each.higher_is_better else -1 for each in self._scorers
        }

    def profile(self, group: Group) -> Profile:
        traits = self._traits(group)
        if self._production:
            traits = traits.union(self._production_traits(group))
        if (case := group.report) is None:
            return Profile(group.task, "ineligible", wording.outcomes(group), traits)
        shares = case.dar, case.tar.seq, case.tar.strong, path_similarity(group)
        return Profile(group.task, finding_of(case), wording.decisions(group), traits, *shares)

    def fell_short(self, group: Group) -> bool:
        """Of its best score or of production, as a case that never varies may."""
        return any(self._traits.score_traits(group)) or any(self._production_traits(group))

    def _production_traits(self, group: Group) -> Iterator[str]:
        if (was := self._production.get(group.case_id)) is None:
            return
        from dfah_coordinator.shadow.agreement import compare_case

        if found := compare_case(group, was):
            shares = {"decision": found.decision, "path": found.path, "calls": found.calls}
            yield from (f"production:{n}" for n, share in shares.items() if share not in (None, 1))

    def amounts(self, group: Group) -> dict[str, float]:
        """The highest usage of the case's attempts, and its mean scores, where they are known."""
        attempts = [each for each in group.replays + group.superseded if each]
        tokens = [each.tokens for each in attempts if each.tokens and any(each.tokens[:2])]
        given: dict[str, list[float]] = {
            "cost_usd": [each.cost_usd for each in attempts if each.cost_known],
            "latency_ms": [each.latency_us / 1000 for each in attempts if each.is_timed],
            "input_tokens": [each[0] for each in tokens],
            "output_tokens": [each[1] for each in tokens],
        }
        found = {name: max(values) for name, values in given.items() if values}
        for scorer in self._scorers:
            if counted := case_scores(group, scorer).counted:
                found[f"score:{scorer.name}"] = fmean(counted)
        return found


def amount_text(name: str, value: float) -> str:
    if name in wording.USAGE_NAMES:
        return f"{wording.USAGE_NAMES[name].lower()} up to {wording.usage(name, value)}"
    return f"{name.partition(':')[2]} {format_metric(value)}"
