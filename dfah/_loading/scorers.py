"""Loads the scorers that a run's options name."""

import inspect
import re
from collections.abc import Callable, Iterable
from math import inf
from numbers import Real
from pathlib import Path
from typing import Any

from dfah._loading.modules import import_object, is_file
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.scores import ACCURACY
from dfah_worker.scoring.applying import LARGEST_SCORE
from dfah_worker.scoring.scorers import BUILT_IN, Answer, LoadedScorer, lacking, offer
from dfah_worker.sources import source_hash

ScorerFunction = Callable[[Answer], Any]
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
# Functions that were handed over in Python, which their reference may not reach.
_handed_over: dict[str, ScorerFunction] = {}


def reference_of(scorer: str | ScorerFunction) -> str:
    if isinstance(scorer, str):
        return scorer
    if not inspect.isroutine(scorer) or not _NAME.fullmatch(scorer.__name__):
        raise ConfigurationError("a scorer is named after its function; write it with def")
    reference = f"{scorer.__module__}:{scorer.__qualname__}"
    _handed_over[reference] = scorer
    return reference


def _end(function: ScorerFunction, name: str, end: str, open_end: float) -> float | None:
    """One end of the range that the scorer declares."""
    value = getattr(function, end, None)
    if value is None or value == open_end:
        return None
    if not isinstance(value, Real) or not abs(float(value)) <= LARGEST_SCORE:
        raise ConfigurationError(
            f"{name}.{end} is {value!r:.60}; give a number within ±{LARGEST_SCORE:g}, "
            "or leave it out"
        )
    return float(value)


def _load(reference: str) -> Scorer:
    if reference in BUILT_IN:
        return BUILT_IN[reference].pin
    if ":" not in reference:
        raise ConfigurationError(
            f"there is no scorer {reference!r}; use {', '.join(BUILT_IN)}, module:function "
            "or a rubric's file"
        )
    function = _handed_over.get(reference) or import_object(reference)
    name = re.split(r"[:.]", reference)[-1]
    if not callable(function):
        raise ConfigurationError(f"the scorer {reference} is not a function")
    if name in BUILT_IN:
        raise ConfigurationError(f"the scorer {reference} has a built-in one's name; rename it")
    version = getattr(function, "version", None) or (source_hash(function) or "")[:12]
    if not version:
        raise ConfigurationError(f"the scorer {reference} has no source file; set {name}.version")
    lowest, highest = _end(function, name, "lowest", -inf), _end(function, name, "highest", inf)
    if lowest is not None and highest is not None and lowest >= highest:
        raise ConfigurationError(
            f"{name}.lowest is {lowest:g} and {name}.highest is {highest:g}; lowest must be the "
            f"smaller, and {name}.higher_is_better = False says that low scores are good"
        )
    higher_is_better = bool(getattr(function, "higher_is_better", True))
    pin = Scorer(name, str(version), higher_is_better, lowest=lowest, highest=highest)
    offer(LoadedScorer(pin, function, None if reference in _handed_over else reference))
    return pin


def _load_judge(reference: str, to_run: bool) -> tuple[Scorer, ...]:
    from dfah._loading.judges import load_judge  # The readers of files are slow to import.

    judge = load_judge(path := Path(reference).expanduser(), to_run=to_run)
    for pin in judge.pins:
        if to_run or lacking([pin]):
            offer(LoadedScorer(pin, judge, str(path.absolute())))
    return judge.pins


def load_scorers(references: Iterable[str], *, to_run: bool = True) -> tuple[Scorer, ...]:
    """Workers in this process can use them from now on. Only a judge to run needs its key."""
    pins = dict.fromkeys(
        pin
        for each in references
        for pin in (_load_judge(each, to_run) if is_file(each) else [_load(each)])
    )
    names = [pin.name for pin in pins]
    for name in names:
        if names.count(name) > 1:
            raise ConfigurationError(f"two scorers are named {name}; rename one")
    return tuple(sorted(pins, key=lambda pin: (pin.name != ACCURACY, pin.name)))
