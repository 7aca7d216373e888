"""What a case carries that its agent must not see: recorded tool results, and the ground truth.

A recording is raw input, never evidence. It travels in the case's metadata, so the suite's hash
covers it, and it is taken out before the agent sees the case.
"""

from collections.abc import Iterable, Set

import msgspec

from dfah_protocol.canonical import to_plain
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.formats.recording import Recording
from dfah_protocol.records.suite import Case, Suite
from dfah_protocol.scores import TRUTH_KEYS

RECORDING_KEY = "dfah.recording"
# What a call returns when the recording lacks it. The agent goes on, so its path is observed.
NOT_RECORDED = {"error": "No result is available for this call."}


class LeftRecordingError(Exception):
    """An agent failed after a call that its recording lacks. That is behaviour, not bad luck."""


def with_recording(case: Case, recording: Recording) -> Case:
    stored = msgspec.to_builtins(recording, enc_hook=to_plain)
    return case.model_copy(update={"metadata": {**case.metadata, RECORDING_KEY: stored}})


def without_recording(case: Case) -> Case:
    metadata = {key: value for key, value in case.metadata.items() if key != RECORDING_KEY}
    return case.model_copy(update={"metadata": metadata})


def recording_of(case: Case) -> Recording | None:
    """A fresh copy each time, so that one replay cannot change the results of the next."""
    if RECORDING_KEY not in case.metadata:
        return None
    try:
        return msgspec.convert(to_plain(case.metadata[RECORDING_KEY]), Recording)
    except msgspec.ValidationError as error:
        raise ConfigurationError(
            f"the recording of case {case.effective_case_id!r} is malformed ({error}); "
            "import its trace again"
        ) from None


def has_recordings(suite: Suite) -> bool:
    return any(RECORDING_KEY in case.metadata for case in suite.cases if case.metadata)


def without_truth(case: Case) -> Case:
    if TRUTH_KEYS.isdisjoint(case.metadata):
        return case
    metadata = {key: value for key, value in case.metadata.items() if key not in TRUTH_KEYS}
    return case.model_copy(update={"metadata": metadata})


RECORD_OR_LIST = "put @dfah.recorded_tool directly above its def, or list it in --read-only"


def unsafe_tools(recording: Recording, declared: Iterable[str], recorded: Set[str]) -> set[str]:
    """Which of an agent's own tools a replay would really run, although nobody allowed that."""
    known = {*declared, *(recording.tools or (call.name for call in recording.calls))}
    return known - set(recording.read_only) - recorded


def unsafe_tools_refusal(names: Iterable[str]) -> str:
    listed = ", ".join(map(repr, sorted(names)))
    return f"a shadow replay would really run {listed}; for each, {RECORD_OR_LIST}"


# The error kind of an episode in which a tool ran elsewhere that was not listed as read-only.
UNLISTED_TOOL = "unlisted_tool"


def read_only_refusal(recording: Recording, known: Iterable[str]) -> str | None:
    """Why an agent whose tools run elsewhere may not replay this case, if it may not."""
    unlisted = unsafe_tools(recording, known, frozenset())
    # With no list at all, nobody has said that its tools are harmless, known to us or not.
    if recording.read_only and not unlisted:
        return None
    names = ", ".join(map(repr, sorted(unlisted))) or "its tools"
    where = "the snapshot's `live_tools`" if recording.repeats else "--read-only"
    return (
        f"a program or a service runs its own tools, and no recording can answer them, so each "
        f"replay would really run {names}; if every tool is read-only, list them all in {where}"
    )
