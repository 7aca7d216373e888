"""Walks a run's stored results, one block at a time, so that memory does not grow with them."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence

from dfah_coordinator.evidence.history import History
from dfah_coordinator.measures.groups import Group, measure_group
from dfah_protocol.errors import ArtifactError, EpisodeConflictError
from dfah_protocol.formats.pack import INTERRUPTED, Outcome
from dfah_protocol.formats.plan import Attempt
from dfah_protocol.money import to_usd
from dfah_protocol.plan import Plan
from dfah_protocol.states import EpisodeStatus
from dfah_storage import keys
from dfah_storage.packs import pack_hash, read_packs
from dfah_storage.store import Store

# Their hashes, as a seal has them. A large run has too many packs to hold their keys as well.
PacksByBlock = Sequence[Sequence[str]]


def block_count(plan: Plan) -> int:
    return -(-plan.episodes // plan.block_episodes)


async def list_packs(run: Store, plan: Plan) -> tuple[list[list[str]], list[str]]:
    """The packs in the store, and the keys under `packs/` that name no pack of this plan."""
    by_folder: dict[str, list[str]] = {keys.pack_block(n): [] for n in range(block_count(plan))}
    strays: list[str] = []
    listed = await run.keys(keys.PACKS)
    listed.reverse()
    while listed:
        key = listed.pop()  # So that each key is freed as its hash is kept.
        folder, sha256 = key.rpartition("/")[0], pack_hash(key)
        if folder in by_folder and key.endswith(keys.PACK_SUFFIX):
            by_folder[folder].append(sha256)
        else:
            strays.append(key)
    return list(by_folder.values()), strays


def pack_keys(block: int, hashes: Iterable[str]) -> list[str]:
    return [keys.pack(block, each) for each in hashes]


def interrupted_outcome(history: History, attempt: Attempt) -> Outcome:
    reservation_usd = to_usd(history.release_of(attempt)[1])
    status = EpisodeStatus.INTERRUPTED
    return Outcome(*attempt, status, 0, 0, reservation_usd, False, error_kind=INTERRUPTED)


def _merge(
    packs: dict[str, list[Outcome]], episodes: range, history: History
) -> dict[tuple[int, int], Outcome]:
    """Each attempt once. The same result stored twice is one result."""
    merged: dict[tuple[int, int], Outcome] = {}
    released = range(episodes.start, min(episodes.stop, history.released_episodes))
    for key, outcomes in packs.items():
        for outcome in outcomes:
            attempt = (outcome.episode, outcome.attempt_number)
            unreleased = attempt[1] and not history.is_released(outcome.attempt)
            if attempt[0] not in released or unreleased or attempt in history.withdrawn:
                raise ArtifactError(f"{key} holds episode {attempt[0]}, which was never released")
            known = merged.setdefault(attempt, outcome)
            if known is not outcome and known != outcome:
                raise EpisodeConflictError(f"{key} holds a second result for episode {attempt[0]}")
    return merged


def _counted(attempts: list[Outcome]) -> Outcome:
    """The first attempt that was not lost. Choosing by result would bias the measures."""
    attempts.sort(key=lambda outcome: outcome.attempt_number)
    return next((outcome for outcome in attempts if not outcome.lost), attempts[-1])


def groups_of(plan: Plan, episodes: range, merged: dict[tuple[int, int], Outcome]) -> list[Group]:
    replays = plan.design.replays
    counted: list[Outcome | None] = [None] * len(episodes)
    refilled: defaultdict[int, list[Outcome]] = defaultdict(list)
    for (episode, number), outcome in merged.items():
        if number:
            refilled[episode].append(outcome)
        else:
            counted[episode - episodes.start] = outcome
    superseded: defaultdict[int, list[Outcome]] = defaultdict(list)
    for episode, attempts in sorted(refilled.items()):
        if first := counted[episode - episodes.start]:
            attempts.append(first)
        chosen = counted[episode - episodes.start] = _counted(attempts)
        superseded[episode // replays] += [each for each in attempts if each is not chosen]
    return [
        measure_group(
            plan.case_ids[group],
            plan.tasks[group],
            counted[position * replays : (position + 1) * replays],
            superseded.get(group, []),
            plan.design.varying_requests,
        )
        for position, group in enumerate(range(episodes.start // replays, episodes.stop // replays))
    ]


async def walk_groups(
    run: Store,
    run_id: str,
    plan: Plan,
    history: History,
    packs: PacksByBlock,
    blocks: Sequence[int] | None = None,
) -> AsyncIterator[list[Group]]:
    """The groups of each block in plan order, as these packs and this history make them."""
    interrupted = defaultdict(list)
    for attempt in history.interrupted:
        interrupted[attempt.episode // plan.block_episodes].append(attempt)
    for block in range(block_count(plan)) if blocks is None else blocks:
        start = block * plan.block_episodes
        episodes = range(start, min(start + plan.block_episodes, plan.episodes))
        stored = await read_packs(run, run_id, pack_keys(block, packs[block]))
        merged = _merge(stored, episodes, history)
        for attempt in interrupted[block]:
            # A real result beats `interrupted`.
            merged.setdefault(attempt, interrupted_outcome(history, attempt))
        yield groups_of(plan, episodes, merged)
