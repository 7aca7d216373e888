"""Makes a snapshot of the tool calls in some runs, and puts its responses into a suite."""

from collections import Counter
from collections.abc import Iterable, Sequence

from dfah_protocol.canonical import canonical_json, content_hash
from dfah_protocol.errors import ArtifactError, ConfigurationError
from dfah_protocol.formats.recording import RecordedCall, RecordedError, Recording
from dfah_protocol.formats.snapshot import (
    Snapshot,
    SnapshotCall,
    SnapshotCase,
    SnapshotResponse,
    response_hash,
)
from dfah_protocol.formats.transcript import Transcript, TranscriptCall
from dfah_protocol.plan import Plan
from dfah_protocol.recording import with_recording
from dfah_protocol.records.suite import Case, Suite, given_to_agent
from dfah_protocol.states import ToolExecutionState
from dfah_storage import keys
from dfah_storage.store import Store
from dfah_storage.transcripts import read_transcript

# A call's name and arguments. In a conversation, also its case and how often it had been made.
_CallKey = tuple[bytes, str, int]


async def _transcripts(run: Store) -> list[Transcript]:
    stored = await run.keys(keys.TRANSCRIPTS)
    read = [await read_transcript(run, key, remedy="record the snapshot anew") for key in stored]
    if not (found := list(filter(None, read))):
        raise ArtifactError(
            f"{run.url} has no transcripts left to make the snapshot of; give the snapshot's "
            "`file`, or start the study anew"
        )
    return sorted(found, key=lambda each: (each.case_id, each.replay, each.attempt))


async def snapshot_of(runs: Sequence[Store], plan: Plan, suite: Suite) -> Snapshot:
    """From the transcripts of runs with real tools. A call's first success is its response."""
    responses: dict[_CallKey, SnapshotResponse] = {}
    asked: dict[str, dict[_CallKey, TranscriptCall]] = {case_id: {} for case_id in plan.case_ids}
    conversations = {case.effective_case_id for case in suite.cases if len(case.turns) > 1}
    for transcript in [each for run in runs for each in await _transcripts(run)]:
        made: Counter[bytes] = Counter()
        for exchange in transcript.tool_calls or ():
            if exchange.error in (ToolExecutionState.REJECTED, ToolExecutionState.REQUESTED):
                continue
            call = (text := canonical_json([exchange.name, exchange.arguments]), "", 0)
            if transcript.case_id in conversations:
                # A later turn may read what an earlier one changed.
                call = text, transcript.case_id, made[text]
                made[text] += not exchange.error
            asked[transcript.case_id].setdefault(call, exchange)
            if call not in responses or (responses[call].error and not exchange.error):
                error = exchange.error and RecordedError(exchange.error, exchange.error_message)
                responses[call] = SnapshotResponse(exchange.result, error or None)
    addresses = {call: response_hash(response) for call, response in responses.items()}
    cases = {
        case.effective_case_id: SnapshotCase(
            content_hash(given_to_agent(case)),
            tuple(
                SnapshotCall(e.name, e.arguments, addresses[call])
                for call, e in sorted(calls.items())
            ),
        )
        for case in suite.cases
        if (calls := asked.get(case.effective_case_id)) is not None
    }
    return Snapshot(1, cases, {addresses[call]: each for call, each in responses.items()})


def with_snapshot(
    snapshot: Snapshot, suite: Suite, case_ids: Iterable[str], live: tuple[str, ...]
) -> Suite:
    """The suite with a recording in each of these cases. `live` tools still run on a miss."""
    wanted = set(case_ids)
    cases = [
        with_recording(case, _recording(snapshot, case, live))
        if case.effective_case_id in wanted
        else case
        for case in suite.cases
    ]
    return suite.model_copy(update={"cases": cases})


def _recording(snapshot: Snapshot, case: Case, live: tuple[str, ...]) -> Recording:
    recorded = snapshot.cases.get(case.effective_case_id)
    if recorded is None or recorded.input_sha256 != content_hash(given_to_agent(case)):
        raise ConfigurationError(
            f"the snapshot was not recorded for case {case.effective_case_id!r} as it is now; "
            "delete its file to record it again"
        )
    calls = tuple(
        RecordedCall(call.name, call.arguments, response.result, response.error)
        for call in recorded.calls
        for response in [snapshot.responses[call.response]]
    )
    return Recording(format=1, calls=calls, read_only=live, repeats=True)
