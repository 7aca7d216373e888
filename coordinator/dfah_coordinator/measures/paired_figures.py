"""Makes the figures of a comparison from the cases that two runs share."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import fsum, isfinite
from operator import attrgetter

from dfah_coordinator.measures.compared_run import ComparedRun
from dfah_coordinator.measures.figures import Figure, Pairs, over_cases, over_replays
from dfah_coordinator.measures.groups import Group, measure_group
from dfah_coordinator.measures.intervals import MEASURES, SHARE, Scale, scale_of_measure
from dfah_coordinator.measures.scores import case_scores, scale_of
from dfah_protocol.formats.plan import Scorer

ELIGIBLE = "eligible"


def score_figure_name(score: str) -> str:
    """As in a gate's checks. A scorer may have the name of a measure."""
    return f"score[{score}]"


def agreement_over_cases(
    a: ComparedRun, b: ComparedRun, same: Mapping[str, str], replays: int
) -> Iterator[Figure]:
    cases = [
        (a.eligible[ours][0], b.eligible[theirs][0])
        for ours, theirs in same.items()
        if ours in a.eligible and theirs in b.eligible
    ]
    for name, field in MEASURES.items():
        value = attrgetter(field)
        each = ((ours.task, value(ours), value(theirs)) for ours, theirs in cases)
        # Free text has no DAR and no gap.
        if pairs := Counter(pair for pair in each if None not in pair):
            scale = scale_of_measure(name, replays)
            yield over_cases(name, pairs, scale, higher_is_better=name != "gap")
    # Otherwise a run that fails on its hard cases would look no worse. It is a plain share of the
    # cases that both runs tried, so it has no tasks.
    tried: Pairs = Counter(
        ("", ours in a.eligible, theirs in b.eligible)
        for ours, theirs in same.items()
        if a.has_tried(ours) and b.has_tried(theirs)
    )
    if tried:
        yield over_cases(ELIGIBLE, tried, SHARE)


def _hits(share: float, replays: int) -> list[float]:
    hits = round(share * replays)
    return [1.0] * hits + [0.0] * (replays - hits)


def _usable(group: Group) -> list[float]:
    alone = (measure_group(group.case_id, group.task, [each], []) for each in group.replays if each)
    return [float(each.report is not None) for each in alone]


def agreement_over_replays(a: Group, b: Group) -> Iterator[Figure]:
    """A replay counts 1 if it gave its run's most common value. The gap is no such share."""
    for name, field in MEASURES.items() if a.report and b.report else ():
        ours, theirs = map(attrgetter(field), (a.report, b.report))
        if name != "gap" and None not in (ours, theirs):
            replays = len(a.replays)
            yield over_replays(name, _hits(ours, replays), _hits(theirs, replays), SHARE)
    if any(a.replays) and any(b.replays):
        yield over_replays(ELIGIBLE, _usable(a), _usable(b), SHARE)


def score_figure(
    a: ComparedRun,
    b: ComparedRun,
    same: Mapping[str, str],
    scorers: tuple[Scorer, Scorer],
    lone: tuple[Group, Group] | None,
) -> Figure | None:
    """Over the replays of `lone`, if it is given. None if no case has the score in both runs."""
    scorer = scorers[0]
    in_a, in_b = (side.scores.get(scorer.name, {}) for side in (a, b))
    shared = [(in_a[n], in_b[same[n]]) for n in in_a if n in same and same[n] in in_b]
    pairs: Pairs = Counter(
        (ours.task, ours.mean, theirs.mean)
        for ours, theirs in shared
        if ours.mean is not None and theirs.mean is not None
    )
    if not pairs:
        return None
    # The range of an imported score is read from its values, so the two may differ.
    scales = list(map(scale_of, scorers))
    scale = Scale(min(s.lowest for s in scales), max(s.highest for s in scales))
    name, unit = score_figure_name(scorer.name), scale.highest - scale.lowest
    if lone is None:
        figure = over_cases(name, pairs, scale, higher_is_better=scorer.higher_is_better)
    else:
        before, after = (case_scores(*each).counted for each in zip(lone, scorers, strict=True))
        figure = over_replays(name, before, after, scale, higher_is_better=scorer.higher_is_better)
    # A scorer may have failed on B's answers, or passed them over, because they were bad.
    passed_over = sum(n in same and same[n] not in in_b and b.has_tried(same[n]) for n in in_a)
    unseen = fsum(theirs.unseen - ours.unseen for ours, theirs in shared) + passed_over
    hidden = unit * max(0.0, unseen) / (len(shared) + passed_over) if isfinite(unit) else 0.0
    return replace(figure, unit=unit, hidden_loss=hidden)
