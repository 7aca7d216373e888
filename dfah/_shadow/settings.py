"""Turns the options that `shadow import` and `shadow serve` share into what they stand for."""

from collections.abc import Sequence
from functools import partial

from dfah._loading.modules import import_object
from dfah_coordinator.shadow.cases import CaseRules
from dfah_coordinator.shadow.scrubbing import Hook
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.options import listed_names
from dfah_protocol.records.suite import Case, Suite, normal_label
from dfah_protocol.scores import ANSWER_TYPE, FREE_TEXT
from dfah_worker.answers.decisions import marked_label
from dfah_worker.threads import is_async


def case_rules(
    decisions: Sequence[str],
    read_only: tuple[str, ...],
    service: str | None,
    *,
    first_turns: bool = False,
) -> CaseRules:
    labels = tuple(normal_label(each) for each in ",".join(decisions).split(",") if each.strip())
    if decisions and len(labels) < 2:
        raise ConfigurationError("--decisions needs at least two labels, such as escalate,dismiss")
    try:
        Suite(
            suite_id="s",
            suite_version="1.0.0",
            decisions=labels,
            cases=(Case(case_id="c", input=0, metadata={ANSWER_TYPE: FREE_TEXT}),),
        )
    except ValueError as error:
        raise ConfigurationError(f"--decisions: {str(error).removeprefix('Suite: ')}") from None
    decide = partial(marked_label, labels=labels, decorated=True)
    return CaseRules(labels, decide, listed_names(read_only), service, not first_turns)


def load_hook(reference: str | None) -> Hook | None:
    if reference is None:
        return None
    hook = import_object(reference)
    usage = f"--redact {reference} must be a plain function from text to text"
    if not callable(hook) or is_async(hook):
        raise ConfigurationError(usage)
    try:
        result = hook("A first text, to try the hook.")
    except Exception as error:
        raise ConfigurationError(f"{usage}, but it raised {type(error).__name__}") from None
    if not isinstance(result, str):
        raise ConfigurationError(f"{usage}, but it returned {type(result).__name__}")
    return hook
