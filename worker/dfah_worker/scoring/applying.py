"""Applies scorers to an answer, whether it was just given or comes from a transcript."""

import asyncio
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from math import isfinite
from typing import Any

from dfah_protocol.formats.plan import Scorer
from dfah_protocol.scores import Scores
from dfah_worker.scoring.judge import Judge, JudgeFee, judge_among
from dfah_worker.scoring.scorers import BUILT_IN, Answer, DoubtfulScore, loaded
from dfah_worker.threads import in_thread, is_async

LONGEST_SCORING_S = 300.0
LARGEST_SCORE = 1e15
# By scorer: its score, why it failed, or None if it has nothing to say.
ScoreResults = Mapping[str, float | DoubtfulScore | BaseException | None]


def stored_scores(results: ScoreResults) -> Scores:
    scores: Scores = {}
    for name, score in results.items():
        if isinstance(score, BaseException):
            scores[name] = None
        elif score is not None:
            scores[name] = score.score if isinstance(score, DoubtfulScore) else score
    return scores


def doubts_of(results: ScoreResults) -> tuple[str, ...]:
    return tuple(each.doubt for each in results.values() if isinstance(each, DoubtfulScore))


def own_pins(pins: Sequence[Scorer], task: str) -> list[Scorer]:
    """The scorers of a task that are not built in."""
    return [pin for pin in pins if pin.name not in BUILT_IN and task in (pin.tasks or (task,))]


async def built_in_scores(pins: Sequence[Scorer], answer: Answer) -> ScoreResults:
    found = [await _score(pin, answer) for pin in pins if pin.name in BUILT_IN]
    return {name: score for each in found for name, score in each.items()}


async def own_scores(
    pins: Sequence[Scorer], answer: Answer, fee: JudgeFee, expired: "asyncio.Future[Any]"
) -> ScoreResults:
    """Those that are not built in run side by side. One that is late is left behind."""
    judge = judge_among(pins := own_pins(pins, answer.case.task))
    work = [_score(pin, answer) for pin in pins if judge is None or pin not in judge.pins]
    work += [_judged(judge, answer, fee)] if judge else []
    tasks = list(map(asyncio.create_task, work))
    try:
        all_done = asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.wait([all_done, expired], return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    done = {name: score for task in tasks if task.done() for name, score in task.result().items()}
    late = TimeoutError("the episode's time ran out")
    return {pin.name: done.get(pin.name, late) for pin in pins}


async def _judged(judge: Judge, answer: Answer, fee: JudgeFee) -> ScoreResults:
    try:
        return await judge(answer, fee)
    except Exception as error:
        return dict.fromkeys((pin.name for pin in judge.pins), error)


async def _score(pin: Scorer, answer: Answer) -> ScoreResults:
    try:
        function = loaded(pin).function
        if pin.name in BUILT_IN:
            score = function(answer)
            return {pin.name: score if isinstance(score, DoubtfulScore) else _as_score(score, pin)}
        # A copy of its own, so that it cannot change what the next scorer sees.
        own = replace(answer, tool_calls=deepcopy(answer.tool_calls))
        score = await (function(own) if is_async(function) else in_thread(function, own))
        return {pin.name: _as_score(score, pin)}
    except GeneratorExit:
        raise
    except BaseException as error:  # Even sys.exit() in a scorer costs only its score.
        return {pin.name: error}


def _as_score(value: Any, pin: Scorer) -> float | None:
    if value is None:
        return None
    if isinstance(value, (str, bytes)) or not hasattr(value, "__float__"):
        raise TypeError(f"a scorer returns a number or None, not {type(value).__name__}")
    if not isfinite(score := float(value)) or abs(score) > LARGEST_SCORE:
        raise ValueError(f"a score must be finite, and at most {LARGEST_SCORE:g}")
    if pin.lowest is not None and score < pin.lowest:
        raise ValueError(f"the score {score:g} is below {pin.name}.lowest, which is {pin.lowest:g}")
    if pin.highest is not None and score > pin.highest:
        raise ValueError(
            f"the score {score:g} is above {pin.name}.highest, which is {pin.highest:g}"
        )
    return score
