"""Which of a run's cases a list shows, and in what order. An address holds it as its query.

`templates/queue.js` applies the same filter in a page that is a file.
"""

from dataclasses import dataclass

from dfah._pages.text import isolated
from dfah._pages.wording import CASE_KINDS
from dfah_coordinator.measures.traits import ELIGIBLE

VARIED = "varied"
FINDING_CHOICES = {VARIED: "Any variation", **{key: said.text for key, said in CASE_KINDS.items()}}
# How the replays used the chosen tool. Each but `never` is a kind of trait.
USES = {
    "": "called in any replay",
    "skipped": "skipped in some replays",
    "never": "skipped in every replay",
    "repeated": "repeated in some replays",
    "reordered": "reordered",
    "varied": "skipped, repeated or reordered",
    "failed": "failed in any replay",
}
# The kinds of trait that figures lead to. The trait's name takes the place of the braces.
FIGURES = {
    "dar": "the decision varied",
    "tar_seq": "the path varied",
    "tar_bag": "the calls varied, whatever their order",
    "tar_set": "the set of tools varied",
    "tar_strong": "the calls, their arguments or their results varied",
    "gap": "decisions and paths agreed to different degrees",
    "flagged": "the decision held while the calls varied",
    ELIGIBLE: "eligible",
    "failure": "an attempt failed",
    "failed_call": "a tool call failed",
    "reason": "ineligible because of {}",
    "error": "a replay failed with {}",
    "refilled": "an attempt was refilled after {}",
    "score": "{} fell short of the best score",
    "confusion": "expected and decided {}",
    "slice": "in the slice {}",
    "production": "a replay differed from production in its {}",
}


@dataclass(frozen=True)
class CaseFilter:
    """An empty field leaves every case in."""

    # Part of a case's id, task, decisions or tools.
    q: str = ""
    finding: str = ""
    task: str = ""
    tool: str = ""
    use: str = ""
    # A trait.
    figure: str = ""
    # A column or an amount, the worst first. A leading dash reverses it.
    sort: str = ""

    def admits(self, task: str, finding: str, traits: frozenset[str]) -> bool:
        """All but the search."""
        is_varied = finding not in ("none", "ineligible")
        return (
            (is_varied if self.finding == VARIED else self.finding in ("", finding))
            and self.task in ("", task)
            and (not self.figure or self.figure in traits)
            and (not self.tool or self._admits_use(traits))
        )

    def _admits_use(self, traits: frozenset[str]) -> bool:
        if self.use == "never":
            return ELIGIBLE in traits and f"called:{self.tool}" not in traits
        return f"{self.use or 'called'}:{self.tool}" in traits

    def described(self) -> list[str]:
        kind, _, name = self.figure.partition(":")
        parts = [
            self.finding and FINDING_CHOICES.get(self.finding, self.finding).lower(),
            self.task and f"task {isolated(self.task)}",
            self.tool and f"{isolated(self.tool)} {USES.get(self.use, self.use)}",
            self.figure and FIGURES.get(kind, self.figure).replace("{}", isolated(name)),
            self.q and f"matching “{isolated(self.q)}”",
        ]
        return list(filter(None, parts))
