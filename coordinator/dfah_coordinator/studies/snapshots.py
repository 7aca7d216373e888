"""A frozen snapshot: one response for each tool call, which every variant of a study is given."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal

import msgspec
from msgspec import Struct

from dfah_protocol.canonical import bytes_hash, canonical_json, content_hash
from dfah_protocol.errors import ArtifactError, ConfigurationError
from dfah_protocol.plan import Plan
from dfah_protocol.recording import RecordedCall, RecordedError, Recording, with_recording
from dfah_protocol.records.states import ToolExecutionState
from dfah_protocol.records.suite import Case, Suite
from dfah_storage import keys
from dfah_storage.store import Store


class _Call(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any]
    response: str


class _Response(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    result: Any = None
    error: RecordedError | None = None


class _CaseCalls(Struct, frozen=True, forbid_unknown_fields=True):
    input_sha256: str
    calls: tuple[_Call, ...]


class Snapshot(Struct, frozen=True, forbid_unknown_fields=True, dict=True):
    dfah_snapshot_format: Literal[1]
    cases: dict[str, _CaseCalls]
    # Each under the hash of its content.
    responses: dict[str, _Response]

    def __post_init__(self) -> None:
        if any(_address(response) != name for name, response in self.responses.items()):
            raise ValueError("a response is not the one that its hash names")
        if any(c.response not in self.responses for e in self.cases.values() for c in e.calls):
            raise ValueError("a call names a response that is missing")

    @cached_property
    def encoded(self) -> bytes:
        return canonical_json(msgspec.to_builtins(self)) + b"\n"

    @property
    def sha256(self) -> str:
        return bytes_hash(self.encoded)

    def serving(self, suite: Suite, case_ids: Iterable[str], live: tuple[str, ...]) -> Suite:
        """The suite with a recording in each of these cases. `live` tools still run on a miss."""
        wanted = set(case_ids)
        cases = [
            with_recording(case, self._recording(case, live))
            if case.effective_case_id in wanted
            else case
            for case in suite.cases
        ]
        return suite.model_copy(update={"cases": cases})

    def _recording(self, case: Case, live: tuple[str, ...]) -> Recording:
        recorded = self.cases.get(case.effective_case_id)
        if recorded is None or recorded.input_sha256 != content_hash(case.input):
            raise ConfigurationError(
                f"the snapshot was not recorded for case {case.effective_case_id!r} as it is now; "
                "delete its file to record it again"
            )
        calls = tuple(
            RecordedCall(call.name, call.arguments, response.result, response.error)
            for call in recorded.calls
            for response in [self.responses[call.response]]
        )
        return Recording(format=1, calls=calls, read_only=live, repeats=True)


def _address(response: _Response) -> str:
    return content_hash(msgspec.to_builtins(response))


class _Exchange(Struct):
    name: str
    arguments: Any
    result: Any
    error: str | None
    error_message: str


class _Transcript(Struct):
    case_id: str
    replay: int
    attempt: int
    tool_calls: list[_Exchange] | None


async def _transcripts(run: Store) -> list[_Transcript]:
    found = []
    for key in await run.keys(keys.TRANSCRIPTS):
        try:
            found.append(msgspec.json.decode(await run.get(key) or b"", type=_Transcript))
        except ValueError:
            raise ArtifactError(f"{run.url}/{key} is damaged; record the snapshot anew") from None
    if not found:
        raise ArtifactError(
            f"{run.url} has no transcripts left to make the snapshot of; give the snapshot's "
            "`file`, or start the study anew"
        )
    return sorted(found, key=lambda each: (each.case_id, each.replay, each.attempt))


async def snapshot_of(runs: Sequence[Store], plan: Plan, suite: Suite) -> Snapshot:
    """From the transcripts of runs with real tools. A call's first success is its response."""
    responses: dict[bytes, _Response] = {}
    asked: dict[str, dict[bytes, _Exchange]] = {case_id: {} for case_id in plan.case_ids}
    for transcript in [each for run in runs for each in await _transcripts(run)]:
        for exchange in transcript.tool_calls or ():
            if exchange.error in (ToolExecutionState.REJECTED, ToolExecutionState.REQUESTED):
                continue
            call = canonical_json([exchange.name, exchange.arguments])
            asked[transcript.case_id].setdefault(call, exchange)
            if call not in responses or (responses[call].error and not exchange.error):
                error = exchange.error and RecordedError(exchange.error, exchange.error_message)
                responses[call] = _Response(exchange.result, error or None)
    addresses = {call: _address(response) for call, response in responses.items()}
    cases = {
        case.effective_case_id: _CaseCalls(
            content_hash(case.input),
            tuple(_Call(e.name, e.arguments, addresses[call]) for call, e in sorted(calls.items())),
        )
        for case in suite.cases
        if (calls := asked.get(case.effective_case_id)) is not None
    }
    return Snapshot(1, cases, {addresses[call]: each for call, each in responses.items()})
