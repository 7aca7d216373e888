"""Writes to a run that is deleted, and a directory's own threads."""

import shutil
import threading

import anyio
import pytest

from dfah_protocol.formats.journal import Open
from dfah_protocol.formats.plan import Controls
from dfah_storage.directory import DirectoryStore
from dfah_storage.journal import Journal
from dfah_storage.memory import MemoryStore
from dfah_storage.packs import build_pack
from dfah_storage.run_folder import RunFolder, RunGoneError
from dfah_storage.unwritten import restore_every_unwritten, save_unwritten


async def opened(store, run_id):
    await Journal(store).append(Open(run_id, "plan", Controls()), 1)
    folder = RunFolder(store, run_id, trust_s=3600)
    await folder.confirm()
    return folder


async def test_a_write_does_not_bring_a_removed_directory_back(tmp_path):
    folder = await opened(DirectoryStore(tmp_path / "run"), "a")
    shutil.rmtree(tmp_path / "run")

    with pytest.raises(RunGoneError):
        await folder.create("packs/00000/late", b"1")

    assert not (tmp_path / "run").exists()


async def test_only_its_own_late_writes_are_taken_back():
    store = MemoryStore()
    old = await opened(store, "a")
    store.values.clear()
    await opened(store, "b")
    await store.create("notes/taken", b"new")
    before = dict(store.values)

    await old.create_each(["packs/late", "notes/taken"], b"old")
    with pytest.raises(RunGoneError):
        await old.confirm()
    await old.take_back()

    assert store.values == before


async def test_a_directory_answers_while_agents_fill_the_default_threads(tmp_path):
    limiter, done = anyio.to_thread.current_default_thread_limiter(), threading.Event()
    limiter.total_tokens = 1
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, done.wait)
        await anyio.wait_all_tasks_blocked()
        try:
            with anyio.fail_after(60):
                assert await DirectoryStore(tmp_path).create("key", b"1")
        finally:
            done.set()


async def test_each_run_of_a_store_takes_its_unwritten_results_back(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    store, packs = MemoryStore(), {run_id: build_pack(run_id, 0, []) for run_id in "ab"}
    for run_id in packs:
        await opened(store.child(run_id), run_id)
    await save_unwritten(list(packs.items()))

    await restore_every_unwritten(store)

    for run_id, pack in packs.items():
        assert await store.child(run_id).keys("packs") == [pack.key]
    assert not list(tmp_path.iterdir())
