"""Loads the scorers that a run's options name."""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

from dfah._loading.modules import import_object
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.plan import Scorer
from dfah_protocol.scores import ACCURACY
from dfah_worker.scoring.scorers import BUILT_IN, Answer, LoadedScorer, offer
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


def _load(reference: str) -> Scorer:
    if reference in BUILT_IN:
        return BUILT_IN[reference].pin
    if ":" not in reference:
        raise ConfigurationError(
            f"there is no scorer {reference!r}; use {', '.join(BUILT_IN)} or module:function"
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
    pin = Scorer(name, str(version), bool(getattr(function, "higher_is_better", True)))
    offer(LoadedScorer(pin, function, None if reference in _handed_over else reference))
    return pin


def load_scorers(references: Iterable[str]) -> tuple[Scorer, ...]:
    """Workers in this process can use them from now on."""
    pins = {pin: reference for reference in references for pin in [_load(reference)]}
    names = [pin.name for pin in pins]
    for name in names:
        if names.count(name) > 1:
            raise ConfigurationError(f"two scorers are named {name}; rename one")
    return tuple(sorted(pins, key=lambda pin: (pin.name != ACCURACY, pin.name)))
