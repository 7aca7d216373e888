"""What every store promises."""

import asyncio
import random

import pytest

from dfah_protocol.errors import ConfigurationError, StoreError
from dfah_storage.locations import open_store
from dfah_storage.memory import MemoryStore
from dfah_storage.store import probe


@pytest.fixture(params=["memory", "directory", "bucket", "azure"])
def connect(request, tmp_path):
    """Each call gives another client of one empty store."""
    if request.param == "memory":
        values = {}
        return lambda: MemoryStore(values)
    is_bucket = request.param != "directory"
    location = request.getfixturevalue(request.param).url if is_bucket else tmp_path / "store"
    return lambda: open_store(location)


@pytest.fixture
def store(connect):
    return connect()


async def test_an_empty_store_holds_nothing(store):
    assert await store.get("a/b") is None
    assert await store.get_each([]) == await store.create_each([], b"") == []
    assert await store.keys("") == await store.keys("a") == await store.folders() == []


@pytest.mark.parametrize("value", [b"", bytes(range(256)), b"\xff" * 6_000_000], ids=len)
async def test_a_value_is_created_once_and_another_client_reads_it(store, connect, value):
    assert await store.create("a/b", value)
    assert not await connect().create("a/b", b"other")
    assert await connect().create_checked("a/b", b"other") == value
    assert await connect().keys("a") == ["a/b"]


async def test_listings_are_sorted_and_match_whole_folder_names(store):
    for key in ["run/b/2", "run/b/10", "run/a", "run-2/a", "runs/x/y", "top", ".open/m"]:
        await store.create(key, b"1")

    assert await store.keys("run") == ["run/a", "run/b/10", "run/b/2"]
    assert await store.keys("ru") == await store.keys("top") == []
    assert await store.folders() == [".open", "run", "run-2", "runs"]
    assert await store.folders("run") == ["b"]
    assert await store.get("run/b") is None


async def test_a_child_sees_only_its_folder_and_its_url_names_it(store):
    child = store.child("run").child("inner")
    await child.create("a/b", b"1")
    await store.create("run/inner-2/c", b"2")

    assert await store.get("run/inner/a/b") == b"1"
    assert (await child.keys(""), await child.folders()) == (["a/b"], ["a"])
    assert child.url.endswith("/run/inner")


@pytest.mark.parametrize("name", ["a b", "é漢", "50%25", "a+b=c&d", "#?*~", "<x>"])
async def test_a_name_stays_text(store, name):
    await store.child(name).create(f"{name}/{name}", b"1")

    assert await store.folders() == [name]
    assert await store.child(name).keys(name) == [f"{name}/{name}"]
    assert await store.get(f"{name}/{name}/{name}") == b"1"


async def test_a_deleted_key_is_free_again_and_deleting_twice_is_harmless(store):
    await store.create("a/b", b"1")
    await store.delete("a/b")
    await store.delete("a/b")

    assert await store.keys("") == []
    assert await store.create("a/b", b"2")


async def test_batches_answer_in_order_past_one_page_of_a_listing(store, monkeypatch):
    count = 1010
    if store.url.startswith("az://"):
        # Azure's own page holds 5,000 keys. A busy Azurite takes seconds to accept a connection.
        count = 20
        monkeypatch.setattr("dfah_storage.bucket._KEYS_PER_PAGE", 8)
    names = [f"many/{number:04d}" for number in range(count)]
    await store.create(names[7], b"earlier")

    created = await store.create_each(names, b"batch")

    assert [name for name, is_new in zip(names, created, strict=True) if not is_new] == [names[7]]
    assert await store.keys("many") == names
    assert await store.get_each([names[7], "absent", names[-1]]) == [b"earlier", None, b"batch"]


async def test_of_racing_creators_exactly_one_wins_and_all_learn_which(connect):
    clients = [connect() for _ in range(12)]
    values = [b"%d" % number for number in range(12)]

    for key in (f"race/{number}" for number in range(5)):
        won = await asyncio.gather(*map(lambda c, v, k=key: c.create(k, v), clients, values))

        assert won.count(True) == 1
        assert {await client.get(key) for client in clients} == {values[won.index(True)]}


async def test_random_operations_agree_with_a_dictionary(store):
    chance, model = random.Random(4), {}
    for step in range(150):
        folder = chance.choice(["a", "a/b", "ab"])
        key, value = f"{folder}/{chance.randrange(4)}", b"%d" % step
        match chance.randrange(4):
            case 0:
                assert await store.create(key, value) == (model.setdefault(key, value) == value)
            case 1:
                assert await store.get(key) == model.get(key)
            case 2:
                await store.delete(key)
                model.pop(key, None)
            case 3:
                below = sorted(key for key in model if key.startswith(f"{folder}/"))
                assert await store.keys(folder) == below


async def test_the_probe_passes_and_leaves_nothing(store):
    await probe(store, "nonce")

    assert await store.keys("") == []


async def test_the_probe_refuses_a_store_that_overwrites():
    class Overwriting(MemoryStore):
        async def create(self, key, value):
            return True

    with pytest.raises(ConfigurationError, match="ignores create-if-absent"):
        await probe(Overwriting(), "nonce")


async def test_endless_false_conflicts_are_an_error_and_not_a_hang():
    class Conflicting(MemoryStore):
        async def create(self, key, value):
            return False

    with pytest.raises(StoreError, match="keeps refusing a as taken"):
        await Conflicting().create_checked("a", b"1")
