"""Deletes a run: cancels it, waits for its episodes, and removes what dfah wrote for it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.runs import lifecycle
from dfah_coordinator.runs.driver import DriverSettings
from dfah_coordinator.runs.sweep import Sweeper
from dfah_coordinator.runs.view import RunView
from dfah_protocol.errors import ArtifactError, ConfigurationError, StoreError
from dfah_protocol.waiting import SYSTEM, Sources
from dfah_storage import keys
from dfah_storage.directory import DirectoryStore
from dfah_storage.lock import is_held
from dfah_storage.notes import Troubles, replace_note, spare_notes
from dfah_storage.open_runs import list_open
from dfah_storage.remains import holds_remains
from dfah_storage.run_folder import TRUST_S, RunGoneError
from dfah_storage.store import Store, for_each_key
from dfah_storage.unwritten import discard_unwritten

_POLL_S = 0.25
_WAIT_WITHOUT_TIMEOUT_S = 300.0
_ROUNDS = 20


async def delete_run(
    run: Store,
    store: Store,
    name: str,
    wait_s: float | None,
    on_wait: Callable[[int, float], None],
    sources: Sources = SYSTEM,
) -> list[str]:
    """Returns the keys in its folder that are not the run's, which stay. Safe to repeat.

    `on_wait` is told once how many episodes are running, and how long they may take at most.
    """
    # Listed first, so that the marker of a later run of this name is never among them.
    markers = []
    with suppress(StoreError):  # The folder above a local run may be closed to us.
        markers = (await list_open(store)).get(name, [])
    try:
        view = await RunView.open(run)
    except (NoRunError, ArtifactError) as error:
        if not await holds_remains(run):
            raise NoRunError(f"nothing was deleted: {error}") from None
    else:
        with suppress(RunGoneError):
            await _stop(view, wait_s, on_wait, sources)
        await _require_same_or_none(view)
        discard_unwritten(view.journal.opening.run_id)
    kept = await _remove(run, may_have_writers=bool(markers))
    for marker in markers:
        await store.delete(marker)
    if markers:
        await replace_note(spare_notes(store, name), Troubles(), 0)
    return kept


async def _stop(
    view: RunView, wait_s: float | None, on_wait: Callable[[int, float], None], sources: Sources
) -> None:
    """It needs no coordinator: what no worker has claimed is claimed here."""
    if wait_s is None:
        timeout_s = view.plan.design.episode_timeout_s or _WAIT_WITHOUT_TIMEOUT_S
        wait_s = timeout_s + view.plan.hooks_s + DriverSettings.grace_s
    if view.history.seal is None:
        await lifecycle.cancel(view, sources)
    now, is_told = asyncio.get_running_loop().time, False
    deadline, sweeper = now() + wait_s, Sweeper(view, wait_s)
    with suppress(ArtifactError):  # Damage is no reason to keep it.
        while running := await _running(view, sweeper, sources):
            if now() >= deadline:
                break
            if not is_told:
                on_wait(running, wait_s)
                is_told = True
            await asyncio.sleep(_POLL_S)
    while _is_held(view.run):
        if now() >= deadline:
            raise ConfigurationError(
                f"{view.run.url} is cancelled, but its `dfah run` has not ended; "
                "stop that, and delete the run again"
            )
        await asyncio.sleep(_POLL_S)


async def _running(view: RunView, sweeper: Sweeper, sources: Sources) -> int:
    is_abandoned = view.journal.opening.local and not _is_held(view.run)
    if view.history.seal is not None or is_abandoned:
        return 0
    await view.refresh()
    attempts = list(view.ledger.open_attempts())
    found = await sweeper.withdraw(attempts, sources.nonce())
    return len(attempts) - (len(found.withdrawn) if found else 0)


def _is_held(run: Store) -> bool:
    return isinstance(run, DirectoryStore) and is_held(run)


async def _require_same_or_none(view: RunView) -> None:
    try:
        await view.folder.confirm()
    except RunGoneError:
        if await view.run.get(keys.journal_entry(0)) is not None:
            raise ConfigurationError(
                f"{view.run.url} was deleted meanwhile, and holds a new run, which is left alone"
            ) from None


async def _remove(run: Store, *, may_have_writers: bool) -> list[str]:
    await run.create_checked(keys.DELETING, b"1")
    # Without its first entry it is no run, and those who write to it stop.
    await run.delete(keys.journal_entry(0))
    if may_have_writers:
        await asyncio.sleep(TRUST_S)
    for _ in range(_ROUNDS):
        found = await run.keys("")
        if keys.DELETING not in found:  # Another deletion has finished, and the name is free.
            return []
        own = [key for key in found if keys.is_run_key(key) and key != keys.DELETING]
        if not own:
            await run.delete(keys.DELETING)
            if isinstance(run, DirectoryStore):
                await run.remove_empty_folders()
            return [key for key in found if not keys.is_run_key(key)]
        await _delete_each(run, own)
    raise StoreError(
        f"something keeps writing to {run.url}, such as a worker of release 0.2.0; "
        "stop it, and delete the run again"
    )


async def _delete_each(run: Store, own: list[str]) -> None:
    """A failure waits for the other requests: an abandoned one could hit a new run of this name."""
    failures: list[StoreError] = []

    async def delete(key: str) -> None:
        try:
            if not failures:
                await run.delete(key)
        except StoreError as error:
            failures.append(error)

    await for_each_key(own, delete)
    if failures:
        raise failures[0]
