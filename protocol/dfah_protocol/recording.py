"""What a case carries for a replay that must not run real tools.

A recording is raw input, never evidence. It travels in the case's metadata, so the suite's hash
covers it, and it is taken out before the agent sees the case.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from dfah_protocol.canonical import to_plain
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records.suite import Case, Suite

RECORDING_KEY = "dfah.recording"
# What a call returns when the recording lacks it. The agent goes on, so its path is observed.
NOT_RECORDED = {"error": "No result is available for this call."}


class LeftRecordingError(Exception):
    """An agent failed after a call that its recording lacks. That is behaviour, not bad luck."""


class _Stored(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class RecordedError(_Stored, frozen=True):
    type: str = ""
    message: str = ""


class RecordedCall(_Stored, frozen=True):
    name: str
    arguments: dict[str, Any]
    result: Any = None
    error: RecordedError | None = None


class Recording(_Stored, frozen=True, kw_only=True):
    format: Literal[1]
    calls: tuple[RecordedCall, ...]
    # The tools that may really run, for a call that the recording lacks.
    read_only: tuple[str, ...] = ()
    # Whether a call made more often than it was recorded gets its last result again.
    repeats: bool = False
    # All the tools that the agent is known to have.
    tools: tuple[str, ...] = ()

    # For a run in production: its decision, its trace, and how many runs the case stands for.
    decision: str | None = None
    trace_id: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")] | None = None
    span_id: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")] | None = None
    weight: Annotated[float, Meta(gt=0, le=1e15)] = 1.0


def with_recording(case: Case, recording: Recording) -> Case:
    stored = msgspec.to_builtins(recording, enc_hook=to_plain)
    return case.model_copy(update={"metadata": {**case.metadata, RECORDING_KEY: stored}})


def without_recording(case: Case) -> Case:
    metadata = {key: value for key, value in case.metadata.items() if key != RECORDING_KEY}
    return case.model_copy(update={"metadata": metadata})


def recording_of(case: Case) -> Recording | None:
    """A fresh copy each time, so that one replay cannot change the results of the next."""
    if not case.metadata or RECORDING_KEY not in case.metadata:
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
