"""The files of a dfah-bench run, each checked against its plan. None is ever written."""

import random
from datetime import datetime
from math import isclose
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta

from dfah_coordinator.evidence.reading import NoRunError
from dfah_protocol.canonical import bytes_hash, canonical_json, content_hash, to_plain
from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.pack import Extras, Outcome
from dfah_protocol.paths import path_fields
from dfah_protocol.plan import MAX_EPISODES
from dfah_protocol.records.base import Amount, Record
from dfah_protocol.records.episode import Episode
from dfah_protocol.records.report import ReportRecord
from dfah_protocol.states import DispatchState
from dfah_storage.keys import BENCH_PLAN as PLAN
from dfah_storage.store import Store

# The files of one episode, by its key, in the order in which they are written.
_PIECES = (
    "starts/{}.json",
    "dispatches/{}.json",
    "episodes/{}.json",
    "episodes/{}.json.sha256",
    "commits/{}.commit",
)
_START, _DISPATCH, EPISODE, _SIDECAR, _COMMIT = _PIECES
_EPISODES_AT_ONCE = 256

_Stored = TypeVar("_Stored", bound=Record)


class RunPlan(Record, frozen=True, kw_only=True):
    event: Literal["run_plan"]
    manifest_hash: str
    suite_id: str
    suite_version: str
    fixture_hash: str
    tool_schema_hash: str
    replays: Annotated[int, Meta(ge=2)]
    seed: int
    sample_rate: float
    episode_timeout_s: float | None
    case_tasks: dict[str, str]
    schedule_sha256: str
    suite_cases_total: int
    episodes_planned: Annotated[int, Meta(ge=1, le=MAX_EPISODES)]


class _Mark(Record, frozen=True, kw_only=True):
    manifest_hash: str
    case_id: str
    replay_index: int


class _Start(_Mark, frozen=True, kw_only=True):
    event: Literal["episode_planned"]
    suite_id: str
    suite_version: str
    task: str
    started_at: datetime
    idempotency_key: str


class _Dispatch(_Mark, frozen=True, kw_only=True):
    event: Literal["dispatching"]
    marked_at: datetime
    reserved_cost_usd: Amount


class _Slot(NamedTuple):
    """A planned episode. `number` is its place in the plan, and `key` names its files."""

    number: int
    key: str
    case_id: str
    replay_index: int


class Committed(NamedTuple):
    ended_at: float
    slot: _Slot
    sha256: str
    outcome: Outcome


async def read_plan(run: Store) -> RunPlan:
    return _decode(PLAN, await run.get(PLAN), RunPlan)


async def read_committed(run: Store, plan: RunPlan, latest: ReportRecord) -> list[Committed]:
    slots = _slots(plan)
    present = await _list_pieces(run, slots)
    committed = await _read_episodes(run, plan, slots, present)
    _check_count(latest, committed, slots, present)
    return committed


def _decode(key: str, stored: bytes | None, shape: type[_Stored]) -> _Stored:
    if stored is None:
        raise ArtifactError(f"{key} is missing")
    try:
        record = msgspec.json.decode(stored, type=shape)
    except (ValueError, RecursionError) as error:
        raise ArtifactError(f"{key} was changed: {error}") from None
    if canonical_json(record) + b"\n" != stored:
        raise ArtifactError(f"{key} was changed: it is not in the form that dfah-bench writes")
    return record


def _is_same(stored: Any, expected: Any) -> bool:
    """The last digits of dfah-bench's sums depend on the Python that it ran on."""
    if type(stored) is float and type(expected) is float:
        return isclose(stored, expected, rel_tol=1e-10, abs_tol=1e-12)
    if type(stored) is list and type(expected) is list:
        return len(stored) == len(expected) and all(map(_is_same, stored, expected))
    if type(stored) is dict and type(expected) is dict:
        return all(_is_same(stored[name], expected[name]) for name in stored)
    return bool(stored == expected)


def require(key: str, record: Record, expected: dict[str, Any], source: str) -> None:
    for name, value in expected.items():
        stored = getattr(record, name)
        if stored != value and not _is_same(to_plain(stored), to_plain(value)):
            raise ArtifactError(f"{key} and {source} differ in {name}: one of them was changed")


def report_key(report: ReportRecord) -> str:
    return f"reports/{report.report_id}.json"


async def _evidence_in(run: Store, folder: str) -> list[str]:
    return [key for key in await run.keys(folder) if "/." not in key]


async def read_reports(run: Store, plan: RunPlan) -> list[ReportRecord]:
    """The latest first. File times do not survive a copy, so they play no part."""
    reports = []
    for key in await _evidence_in(run, "reports"):
        if key.endswith(".json"):
            reports.append(report := _decode(key, await run.get(key), ReportRecord))
            if key != report_key(report):
                raise ArtifactError(f"{key} was added or changed: its report_id is not its name")
            _check_design(key, report, plan)
    if not reports:
        raise NoRunError(
            f"{run.url} is a dfah-bench run with nothing in reports/, so it is unfinished or its "
            "report is missing; finish it with dfah-bench, or run it again into a new folder"
        )
    reports.sort(key=lambda each: (each.episode_artifact_count, each.created_at.timestamp()))
    return reports[::-1]


def _check_design(key: str, report: ReportRecord, plan: RunPlan) -> None:
    suite = {"suite_id": plan.suite_id, "suite_version": plan.suite_version}
    design = {
        "run_plan_sha256": content_hash(plan),
        "run_dir": None,
        "replays_requested": plan.replays,
        "schedule_seed": plan.seed,
        "sample_rate": plan.sample_rate,
        "suite_cases_total": plan.suite_cases_total,
        "cases_selected": len(plan.case_tasks),
        "episodes_planned": plan.episodes_planned,
    }
    require(key, report, design | suite, PLAN)
    hashes = {"fixture_hash": plan.fixture_hash, "tool_schema_hash": plan.tool_schema_hash}
    pinned = suite | hashes | {"hash": plan.manifest_hash}
    require(f"the manifest in {key}", report.manifest, pinned, PLAN)


def _slots(plan: RunPlan) -> list[_Slot]:
    if len(plan.case_tasks) * plan.replays != plan.episodes_planned:
        raise ArtifactError(f"{PLAN} was changed: its cases do not give its episodes_planned")
    slots: list[_Slot] = []
    schedule = []
    for case_id, task in sorted(plan.case_tasks.items()):
        for index in range(plan.replays):
            identity = {"case_id": case_id, "replay_index": index}
            key = content_hash(identity | {"manifest_hash": plan.manifest_hash})
            slots.append(_Slot(len(slots), key, case_id, index))
            schedule.append(identity | {"task": task})
    random.Random(plan.seed).shuffle(schedule)
    if content_hash(schedule) != plan.schedule_sha256:
        raise ArtifactError(f"{PLAN} was changed: its cases do not give its schedule_sha256")
    return slots


async def _list_pieces(run: Store, slots: list[_Slot]) -> set[str]:
    folders = {piece.partition("/")[0] for piece in _PIECES}
    present = {key for folder in folders for key in await _evidence_in(run, folder)}
    unplanned = set(present)
    for slot in slots:
        keys = [piece.format(slot.key) for piece in _PIECES]
        unplanned.difference_update(keys)
        for earlier, later in zip(keys, keys[1:], strict=False):
            if later in present and earlier not in present:
                raise ArtifactError(f"{earlier} is missing, or {later} was added")
    if unplanned:
        raise ArtifactError(f"{min(unplanned)} was added: it is no episode of the plan")
    return present


async def _read_episodes(
    run: Store, plan: RunPlan, slots: list[_Slot], present: set[str]
) -> list[Committed]:
    committed = []
    for first in range(0, len(slots), _EPISODES_AT_ONCE):
        batch = slots[first : first + _EPISODES_AT_ONCE]
        keys = [key for s in batch for piece in _PIECES if (key := piece.format(s.key)) in present]
        files = dict(zip(keys, await run.get_each(keys), strict=True))
        for slot in batch:
            identity = _identity(plan, slot)
            if (key := _START.format(slot.key)) not in files:
                continue
            start = _planned(key, files[key], _Start, identity)
            if (key := _DISPATCH.format(slot.key)) in files:
                _planned(key, files[key], _Dispatch, identity)
            if _COMMIT.format(slot.key) in files:
                committed.append(_committed(slot, files, identity, start))
    return committed


def _identity(plan: RunPlan, slot: _Slot) -> dict[str, Any]:
    """What the plan says of an episode, by the names that its files use."""
    key = {"manifest": plan.manifest_hash, "case": slot.case_id, "replay": slot.replay_index}
    return {
        "manifest_hash": plan.manifest_hash,
        "suite_id": plan.suite_id,
        "suite_version": plan.suite_version,
        "case_id": slot.case_id,
        "task": plan.case_tasks[slot.case_id],
        "replay_index": slot.replay_index,
        "episode_id": slot.key[:32],
        "idempotency_key": content_hash(key),
    }


def _planned(
    key: str, stored: bytes | None, shape: type[_Stored], identity: dict[str, Any]
) -> _Stored:
    record = _decode(key, stored, shape)
    held = {name: value for name, value in identity.items() if name in shape.__struct_fields__}
    require(key, record, held, PLAN)
    return record


def _committed(
    slot: _Slot, files: dict[str, bytes | None], identity: dict[str, Any], start: _Start
) -> Committed:
    key, sidecar, commit = (piece.format(slot.key) for piece in (EPISODE, _SIDECAR, _COMMIT))
    stored = files[key] or b""
    if files[commit] != b"":
        raise ArtifactError(f"{commit} was changed: a commit is an empty file")
    if files[sidecar] != f"{bytes_hash(stored)}\n".encode():
        raise ArtifactError(f"{key} does not have the hash in {sidecar}: one of them was changed")
    episode = _planned(key, stored, Episode, identity)
    require(_START.format(slot.key), start, {"started_at": episode.started_at}, key)
    outcome = _outcome(slot.number, episode)
    return Committed(episode.ended_at.timestamp(), slot, bytes_hash(stored[:-1]), outcome)


def _outcome(number: int, episode: Episode) -> Outcome:
    usage, request = episode.usage, episode.wire_request
    answered = episode.dispatch_state is not DispatchState.UNKNOWN_AFTER_DISPATCH
    tokens = (
        usage.input_tokens,
        usage.output_tokens,
        usage.cached_input_tokens,
        usage.reasoning_tokens,
    )
    return Outcome(
        episode=number,
        attempt_number=0,
        status=episode.status,
        started_us=round(episode.started_at.timestamp() * 1_000_000),
        latency_us=round(episode.latency_ms * 1000),
        cost_usd=episode.cost_usd,
        cost_known=answered,
        error_kind=episode.error.kind if episode.error else None,
        decision=episode.decision.label if episode.decision else None,
        trajectory_state=episode.trajectory.state,
        payload_hash=bytes.fromhex(request.payload_hash) if request else None,
        tokens=tokens if answered else None,
        extras=_extras(episode),
        **path_fields(episode.trajectory.tool_calls),
    )


def _extras(episode: Episode) -> Extras | None:
    calls = episode.trajectory.tool_calls
    fields: dict[str, Any] = {}
    if any(call.call_id != f"{episode.episode_id}-{n:04d}" for n, call in enumerate(calls)):
        fields["call_ids"] = tuple(call.call_id for call in calls)
    if not all(call.arguments_redacted for call in calls):
        fields["arguments_json"] = tuple(
            None if call.arguments_redacted else canonical_json(call.arguments).decode()
            for call in calls
        )
    if episode.usage.provider_usage:
        fields["provider_usage_json"] = canonical_json(episode.usage.provider_usage).decode()
    return Extras(**fields) if fields else None


def _check_count(
    latest: ReportRecord, committed: list[Committed], slots: list[_Slot], present: set[str]
) -> None:
    if len(committed) == latest.episode_artifact_count:
        return
    counts = f"{report_key(latest)} counts {latest.episode_artifact_count} episodes"
    if len(committed) > latest.episode_artifact_count:
        raise ArtifactError(
            f"{counts}, but {len(committed)} are committed: it was changed, a later report is "
            "missing, or dfah-bench was stopped while it resumed the run"
        )
    absent = [slot.key for slot in slots if _COMMIT.format(slot.key) not in present]
    absent.sort(key=lambda key: _DISPATCH.format(key) not in present)
    cause = f"{_COMMIT.format(absent[0])} is missing" if absent else "it was changed"
    raise ArtifactError(f"{counts}, but {len(committed)} are committed: {cause}")
