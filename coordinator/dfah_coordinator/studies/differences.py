"""How each variant of a study differs from the baseline on the same cases."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import fsum, isfinite
from typing import NamedTuple

from dfah_coordinator.measures.intervals import (
    LEVEL,
    SHARE,
    UNBOUNDED,
    Difference,
    Interval,
    Scale,
    Verdict,
    distinct_tests,
    paired_difference,
    scale_of_measure,
)
from dfah_coordinator.measures.scores import scale_of
from dfah_coordinator.studies.results import (
    FAILURE_RATE,
    Measure,
    Paired,
    VariantResult,
    VariantTally,
)
from dfah_protocol.formats.plan import Design
from dfah_protocol.price import FIRST_TOKEN_MS, MODEL_CALLS
from dfah_protocol.scores import ACCURACY

# Neighbouring cases share a machine's load, so times vary more than their spread shows.
_TIMING = replace(UNBOUNDED, drift=1000.0)
_FAILURES = ("failures", FAILURE_RATE)
_RISK = 1 - LEVEL
# A study is above all about the answers, so timings and tokens must not use up its risk. Each case
# is often plainly right or wrong, and then any smaller share misses much that a t-test finds.
_MAIN_SHARE_OF_RISK = 0.92
# With few cases, the remainder could never give a verdict, and a t-test overdraws its share.
_FEW_CASES, _MAIN_SHARE_WITH_FEW_CASES = 20, 0.5


class _Comparison(NamedTuple):
    tally: VariantTally
    result: VariantResult
    measure: Measure
    sample: Counter[tuple[str, float]]

    @property
    def key(self) -> tuple[str, Measure]:
        return self.result.name, self.measure


def compared_measures(design: Design) -> dict[Measure, tuple[Scale, bool]]:
    """The measures that are compared, each with its scale and whether more is better."""
    compared = {
        ("agreement", name): (scale_of_measure(name, design.replays), True)
        for name in ("dar", "tar_seq")
    }
    for scorer in design.scorers:
        compared["scores", scorer.name] = (scale_of(scorer), scorer.higher_is_better)
    for name in ("cost_usd", MODEL_CALLS, "total_tokens"):
        compared["usage", name] = (UNBOUNDED, False)
    for name in ("latency_ms", FIRST_TOKEN_MS):
        compared["usage", name] = (_TIMING, False)
    return compared | {_FAILURES: (SHARE, False)}


def primary_measure(design: Design) -> Measure | None:
    name = design.primary and design.primary.measure
    return next((each for each in compared_measures(design) if each[1] == name), None)


def _comparisons(
    baseline: VariantTally, tally: VariantTally, result: VariantResult
) -> Iterator[_Comparison]:
    for measure in compared_measures(baseline.plan.design):
        before, after = baseline.by_case[measure], tally.by_case[measure]
        tasks: Sequence[str] = baseline.plan.tasks
        if measure == _FAILURES:
            is_primary = measure == primary_measure(baseline.plan.design)
            if not (is_primary or any(before.values()) or any(after.values())):
                continue
            tasks = [""] * len(tasks)  # It is a plain share.
        # Rounded, so that the noise of floats is no difference.
        sample = Counter((tasks[n], round(after[n] - before[n], 12)) for n in before if n in after)
        if sample:
            yield _Comparison(tally, result, measure, sample)


def _tests(comparisons: Iterable[_Comparison]) -> int:
    return distinct_tests(each.sample for each in comparisons)


def _main_risk(main: int, others: int, cases: int) -> float:
    """Of each test of a main measure: a weighted Bonferroni correction."""
    even = _RISK / max(1, main + others)
    share = _MAIN_SHARE_WITH_FEW_CASES if cases < _FEW_CASES else _MAIN_SHARE_OF_RISK
    return max(even, _RISK * share / main) if main else even


def _flattery(baseline: VariantTally, comparison: _Comparison, scale: Scale) -> float:
    """The most that the variant can have gained by leaving more episodes out than the baseline."""
    sides, measure = (baseline, comparison.tally), comparison.measure
    before, after = (fsum(side.unseen[measure].values()) for side in sides)
    if before == after:
        return 0.0
    # Each replay that dissents takes its whole share off a case's agreement.
    span = 1.0 if measure[0] == "agreement" else scale.highest - scale.lowest
    if not isfinite(span):
        seen = [value for side in sides for value in side.extremes[measure[1]]]
        span = max(seen) - min(seen)
    cases = {n for side in sides for n in (*side.by_case[measure], *side.unseen[measure])}
    return span * (after - before) / len(cases)


def _paired(
    baseline: VariantTally, comparison: _Comparison, how: tuple[Scale, bool], level: float
) -> Paired:
    scale, higher_is_better = how
    found = paired_difference(comparison.sample, scale, level=level)
    # Otherwise a variant would look better for failing wherever it would have done badly.
    shift = _flattery(baseline, comparison, scale) * (-1 if higher_is_better else 1)
    span = scale.highest - scale.lowest
    low, high = max(-span, found.low + min(0, shift)), min(span, found.high + max(0, shift))
    verdict = Difference.judged(Interval(found.point, low, high), higher_is_better).verdict
    return Paired(found.point, low, high, verdict, comparison.sample.total(), level)


def add_differences(
    baseline: VariantTally, others: Sequence[tuple[VariantTally, VariantResult]]
) -> tuple[int, float]:
    """Fill in each variant's differences. Return their number, and their highest level."""
    design = baseline.plan.design
    compared = compared_measures(design)
    comparisons = [each for other in others for each in _comparisons(baseline, *other)]
    tested = design.primary.variants if design.primary else ()
    registered = {(name, primary_measure(design)) for name in tested}
    primary = [each for each in comparisons if each.key in registered]
    unregistered = [each for each in comparisons if each.key not in registered]
    scores = {measure for measure in compared if measure[0] == "scores"}
    main_measures = scores & {("scores", ACCURACY)} or scores
    main = [each for each in unregistered if each.measure in main_measures]
    rest = [each for each in unregistered if each.measure not in main_measures]

    def judge(some: list[_Comparison], risk: float) -> list[_Comparison]:
        """Returns those that got no verdict."""
        undecided = []
        for each in some:
            paired = _paired(baseline, each, compared[each.measure], 1 - risk)
            if registered:
                paired = replace(paired, exploratory=each.key not in registered)
            each.result.differences.setdefault(each.measure[0], {})[each.measure[1]] = paired
            if paired.verdict is Verdict.INCONCLUSIVE:
                undecided.append(each)
        return undecided

    cases = max((each.sample.total() for each in main), default=0)
    main_risk = _main_risk(_tests(main), _tests(rest), cases)
    # As in Holm's method, a test that gave a verdict hands its risk on.
    left = _RISK - main_risk * _tests(judge(main, main_risk))
    risk = left / _tests(rest) if _tests(rest) else main_risk
    judge(rest, risk)
    # What was registered has a risk of its own, and nothing in the results decides its share.
    judge(primary, primary_risk := _RISK / max(1, len(registered)))
    return len(comparisons), 1 - min(risk, main_risk, primary_risk)
