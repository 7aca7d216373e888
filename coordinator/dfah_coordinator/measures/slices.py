"""Finds the slices of a suite whose cases differ from the others by more than chance.

A measure's cases are cut into a lower and an upper part, at a point that does not depend on the
slices. Fisher's exact test asks whether a slice has too many of either, and Holm's method holds the
risk of any false finding in a whole report to `RISK`. Neither assumes large or normal samples.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import exp, fsum, lgamma
from statistics import fmean

from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.paired_figures import ELIGIBLE, score_figure_name
from dfah_coordinator.measures.scores import case_scores
from dfah_protocol.plan import Plan

RISK = 0.05
# A smaller slice could rarely be told apart, and each test makes the others stricter.
FEWEST_CASES = 5
# How many cases have each value of a measure.
_Values = Counter[float]


@dataclass(frozen=True)
class SliceFinding:
    field: str
    value: str
    # dar, tar_seq, eligible, or score[NAME].
    measure: str
    cases: int
    mean: float
    other_cases: int
    other_mean: float
    is_worse: bool
    # Before the correction for the number of tests.
    p_value: float


@dataclass(frozen=True)
class Slices:
    fields: list[str]
    # Slices with enough measured cases, inside and outside, to be compared; and the rest.
    compared: int
    too_small: int
    tests: int
    differing: list[SliceFinding]


def _log_choose(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)


def exact_tail(total: int, marked: int, drawn: int, seen: int) -> float:
    """The chance of at least `seen` marked cases among `drawn` of `total`."""
    whole = _log_choose(total, drawn)
    counts = range(max(seen, drawn - (total - marked)), min(marked, drawn) + 1)
    return fsum(
        exp(_log_choose(marked, n) + _log_choose(total - marked, drawn - n) - whole) for n in counts
    )


def _cut(values: _Values) -> float:
    """The highest value of the lower part. The parts are as equal as ties allow."""
    ordered, total = sorted(values), values.total()
    below = accumulate(values[each] for each in ordered)
    return min(zip(ordered, below, strict=True), key=lambda pair: abs(2 * pair[1] - total))[0]


def _mean(values: _Values) -> float:
    return fsum(value * count for value, count in values.items()) / values.total()


def _p_value(inside: _Values, everyone: _Values, cut: float, *, is_lower: bool) -> float:
    """Doubled, since either direction would have been reported."""

    def marked(values: _Values) -> int:
        return sum(count for value, count in values.items() if (value <= cut) == is_lower)

    tail = exact_tail(everyone.total(), marked(everyone), inside.total(), marked(inside))
    return min(1.0, 2 * tail)


def holm(tests: list[SliceFinding]) -> Iterator[SliceFinding]:
    for rank, test in enumerate(sorted(tests, key=lambda each: each.p_value)):
        if test.p_value > RISK / (len(tests) - rank):
            return
        yield test


class SliceTally:
    """An observer. Each case counts once, whatever its task."""

    def __init__(self, plan: Plan) -> None:
        self._fields, self._scorers = plan.slices, plan.design.scorers
        self._places = {case_id: place for place, case_id in enumerate(plan.case_ids)}
        self._lower_is_better = {
            score_figure_name(each.name) for each in self._scorers if not each.higher_is_better
        }
        self._all: defaultdict[str, _Values] = defaultdict(Counter)
        # By field and measure, and then by the field's value.
        self._sliced: defaultdict[tuple[str, str], defaultdict[str, _Values]] = defaultdict(
            lambda: defaultdict(Counter)
        )

    def __call__(self, group: Group) -> None:
        place = self._places[group.case_id]
        for measure, value in self._measures(group):
            self._all[measure][value] += 1
            for field in self._fields:
                if (name := field.values[place]) is not None:
                    self._sliced[field.name, measure][name][value] += 1

    def _measures(self, group: Group) -> Iterator[tuple[str, float]]:
        # Otherwise a slice on which the agent always fails would only look too small.
        if all(group.replays):
            yield ELIGIBLE, float(group.report is not None)
        if group.report is not None:
            if group.report.dar is not None:
                yield "dar", group.report.dar
            yield "tar_seq", group.report.tar.seq
        for scorer in self._scorers:
            if counted := case_scores(group, scorer).counted:
                yield score_figure_name(scorer.name), fmean(counted)

    def result(self) -> Slices:
        compared, tests = set[tuple[str, str]](), []
        for (field, measure), by_value in sorted(self._sliced.items()):
            everyone, cut = self._all[measure], _cut(self._all[measure])
            most = everyone.total() - FEWEST_CASES
            large = sorted(k for k, v in by_value.items() if FEWEST_CASES <= v.total() <= most)
            compared |= {(field, value) for value in large}
            if len(everyone) == 1:
                continue
            found = [self._test(field, value, measure, cut) for value in large]
            # Two slices that make up the whole are one comparison.
            if len(found) == 2 and found[0].cases == found[1].other_cases:
                found = [max(found, key=lambda each: each.is_worse)]
            tests += found
        slices = sum(len(set(field.values) - {None}) for field in self._fields)
        names = [field.name for field in self._fields]
        return Slices(names, len(compared), slices - len(compared), len(tests), list(holm(tests)))

    def _test(self, field: str, value: str, measure: str, cut: float) -> SliceFinding:
        everyone, inside = self._all[measure], self._sliced[field, measure][value]
        others = everyone - inside
        mean, other_mean = _mean(inside), _mean(others)
        is_lower = mean < other_mean
        return SliceFinding(
            field=field,
            value=value,
            measure=measure,
            cases=inside.total(),
            mean=mean,
            other_cases=others.total(),
            other_mean=other_mean,
            is_worse=is_lower != (measure in self._lower_is_better),
            p_value=_p_value(inside, everyone, cut, is_lower=is_lower),
        )
