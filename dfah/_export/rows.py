"""A run's cases, episodes, calls and scores as flat rows. What is not known is None.

Users' scripts name these columns, so one is only ever added, after the others.
"""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from dfah_coordinator.evidence.reading import Reading
from dfah_coordinator.measures.estimates import pairwise_of
from dfah_coordinator.measures.groups import Group
from dfah_coordinator.measures.review import decision_counts, finding_of
from dfah_coordinator.measures.scores import case_scores
from dfah_coordinator.measures.similarity import path_similarity
from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.states import OBSERVED_STATES
from dfah_protocol.waiting import moment

Cell = str | int | float | bool | None
Row = tuple[Cell, ...]

_OF_EPISODE = ("case_id", "task", "replay")
_MEASURES = (
    *("dar", "tar_seq", "tar_bag", "tar_set", "tar_strong", "gap"),
    *("pairwise_dar", "pairwise_tar_seq", "path_similarity"),
)
_CASES = ("case_id", "task", "eligible", "finding", "decisions", "replays", "reasons", *_MEASURES)
_EPISODES = (
    *_OF_EPISODE,
    *("eligible", "attempt", "status", "error_kind", "decision", "tool_calls", "path"),
    *("cost_usd", "input_tokens", "output_tokens", "cached_input_tokens", "reasoning_tokens"),
    *("latency_ms", "started_at"),
)
_CALLS = (
    *_OF_EPISODE,
    *("position", "turn", "tool", "path_known", "execution_state", "result_state"),
    *("arguments_hash", "output_hash", "arguments", "latency_ms"),
)
_SCORES = (*_OF_EPISODE, "scorer", "score", "counted_score", "scorer_failed")
_NO_EXTRAS = Extras()


class Table(NamedTuple):
    columns: tuple[str, ...]
    rows_of: Callable[[Group], Iterator[Row]]
    # The places that a number keeps in CSV. None keeps all.
    decimals: int | None = None


def _played(group: Group) -> Iterator[tuple[Row, Outcome]]:
    for replay, outcome in enumerate(group.replays):
        if outcome is not None:
            yield (group.case_id, group.task, replay), outcome


def _cases(reading: Reading) -> Table:
    scorers = reading.plan.design.scorers

    def rows_of(group: Group) -> Iterator[Row]:
        case, scores = group.report, (case_scores(group, scorer).counted for scorer in scorers)
        yield (
            *(
                group.case_id,
                group.task,
                case is not None,
                None if case is None else finding_of(case),
            ),
            " ".join(f"{label}:{count}" for label, count in decision_counts(group)) or None,
            len(group.replays) - group.replays.count(None),
            " ".join(group.reasons) or None,
            *_measures(group),
            *(fmean(each) if each else None for each in scores),
        )

    return Table((*_CASES, *(f"score_{each.name}" for each in scorers)), rows_of, decimals=6)


def _measures(group: Group) -> Row:
    if (case := group.report) is None:
        return (None,) * len(_MEASURES)
    paths = case.tar.seq, case.tar.bag, case.tar.set, case.tar.strong
    return case.dar, *paths, case.gap, *pairwise_of(group), path_similarity(group)


def _episodes(reading: Reading) -> Table:
    # Zero is also what an agent that says nothing of its cost, or of its tokens, reports.
    reports_costs = reading.tally.highest_cost_usd > 0

    def rows_of(group: Group) -> Iterator[Row]:
        for episode, outcome in _played(group):
            has_path, tokens = outcome.trajectory_state in OBSERVED_STATES, outcome.tokens
            yield (
                *episode,
                group.report is not None,
                *(outcome.attempt_number, outcome.status.value, outcome.error_kind),
                outcome.decision or None,
                len(outcome.tool_names) if has_path else None,
                json.dumps(outcome.tool_names, ensure_ascii=False) if has_path else None,
                float(outcome.cost_usd) if outcome.cost_known and reports_costs else None,
                *(tokens if tokens and any(tokens) else (None,) * 4),
                outcome.latency_us / 1000 or None,
                moment(outcome.started_us).isoformat(timespec="microseconds")
                if outcome.started_us
                else None,
            )

    return Table(_EPISODES, rows_of)


def _calls_of(group: Group) -> Iterator[Row]:
    for episode, outcome in _played(group):
        extras, has_path = outcome.extras or _NO_EXTRAS, outcome.trajectory_state in OBSERVED_STATES
        for position, step in enumerate(outcome.steps()):
            latency_us = outcome.tool_latencies_us[position] if outcome.tool_latencies_us else None
            yield (
                *episode,
                *(position, bisect_right(extras.turn_ends, position), step.name, has_path),
                *(step.execution_state.value, step.result_state.value),
                *(step.arguments_hash, step.output_hash),
                extras.arguments_json[position] if extras.arguments_json else None,
                None if latency_us is None else latency_us / 1000,
            )
        for name, _ in () if outcome.tool_names else extras.seen_calls:
            yield *episode, None, None, name, False, *(None,) * 6


def _scores(reading: Reading) -> Table:
    def rows_of(group: Group) -> Iterator[Row]:
        for scorer in reading.plan.design.scorers:
            counts_failures = bool(case_scores(group, scorer).as_worst)
            for episode, outcome in _played(group):
                own = case_scores(replace(group, replays=[outcome]), scorer)
                counted = own.counted if counts_failures else own.given
                score, counted_score = (each[0] if each else None for each in (own.given, counted))
                yield *episode, scorer.name, score, counted_score, bool(own.scorer_failures)

    return Table(_SCORES, rows_of)


TABLES: dict[str, Callable[[Reading], Table]] = {
    "cases": _cases,
    "episodes": _episodes,
    "calls": lambda _reading: Table(_CALLS, _calls_of),
    "scores": _scores,
}
