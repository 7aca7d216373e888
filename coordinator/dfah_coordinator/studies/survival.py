"""Whether a variant's decisions survive the tool faults that it was given."""

from dataclasses import dataclass

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.scores import failed_by_itself
from dfah_protocol.formats.pack import Outcome


@dataclass
class Survival:
    injected: int = 0
    # Those that met a fault.
    episodes: int = 0
    # Those of them whose case got one decision in all of the baseline's replays.
    compared: int = 0
    same_decision: int = 0


def _decision(outcome: Outcome | None) -> str | None:
    return None if outcome is None or outcome.error_kind else outcome.decision


def _injected(outcome: Outcome) -> int:
    return outcome.extras.injected_faults if outcome.extras else 0


class SurvivalTally:
    """An observer of the first `cases` groups of a run."""

    def __init__(self, cases: int) -> None:
        self._cases = cases
        # For each case, the decision of all its replays, if they agree and met no fault.
        self._settled: list[str | None] = []
        self._hit: list[tuple[int, Outcome]] = []

    def __call__(self, group: Group) -> None:
        if (position := len(self._settled)) == self._cases:
            return
        hit = [(position, each) for each in group.replays if each and _injected(each)]
        decisions = set(map(_decision, group.replays))
        self._settled.append(decisions.pop() if len(decisions) == 1 and not hit else None)
        self._hit += hit

    def against(self, baseline: "SurvivalTally") -> Survival:
        found = Survival()
        for position, outcome in self._hit:
            found.injected += _injected(outcome)
            found.episodes += 1
            settled = baseline._settled[position]
            # An agent that fails has not survived. An episode that was lost says nothing.
            if settled is not None and (_decision(outcome) or failed_by_itself(outcome)):
                found.compared += 1
                found.same_decision += _decision(outcome) == settled
        return found
