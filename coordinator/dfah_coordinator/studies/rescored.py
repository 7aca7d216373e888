"""Reads runs with later scores in place of the sealed ones."""

from collections.abc import Sequence
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.studies.results import VariantTally
from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.formats.rescoring import Rescoring
from dfah_protocol.plan import Plan


def rescored_tally(plan: Plan, groups: Sequence[Group], record: Rescoring) -> VariantTally:
    """Scores that were chosen after the results were seen are never primary."""
    later = {(each.episode, each.attempt): each.scores for each in record.attempts}

    def rescored(outcome: Outcome) -> Outcome:
        extras = replace(outcome.extras or Extras(), scores=later.get(outcome.attempt))
        return replace(outcome, extras=extras)

    design = replace(plan.design, scorers=record.scorers, primary=None)
    tally = VariantTally(replace(plan, design=design), len(groups))
    for group in groups:
        tally(replace_fields(group, replays=[each and rescored(each) for each in group.replays]))
    return tally
