"""Claims, packs and the journal, through a proxy that misreports writes to a real MinIO."""

import socket
import struct

import pytest

from dfah_protocol.formats.journal import Cancel, Halt
from dfah_protocol.formats.plan import Attempt
from dfah_storage import bucket as bucket_module
from dfah_storage import keys
from dfah_storage.claims import ClaimBatch, owners_of
from dfah_storage.journal import Journal
from dfah_storage.locations import open_store
from dfah_storage.packs import build_pack, read_packs
from dfah_storage.store import probe
from dfah_worker.service.retries import RetryPolicy
from support.http_stub import http_stub

ATTEMPT = Attempt(0)


class Proxy:
    """Spoils the answer to the first write."""

    def __init__(self, port, fault):
        self.port = port
        self.fault = fault
        self.delayed = None

    def __call__(self, request):
        if request.command == "PUT" and self.fault:
            fault, self.fault = self.fault, None
            return getattr(self, fault)(request)
        if request.command == "PUT" and self.delayed:
            delayed, self.delayed = self.delayed, None
            delayed.forward(self.port)
        return request.answer(*request.forward(self.port))

    def stores_and_answers_500(self, request):
        request.forward(self.port)
        request.answer(500)

    def stores_and_hangs_up(self, request):
        request.forward(self.port)

    def stores_and_resets(self, request):
        request.forward(self.port)
        request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        request.rfile.close()
        request.connection.close()

    def stores_and_stalls(self, request):
        request.forward(self.port)
        request.rfile.read(1)

    def answers_409_and_stores_nothing(self, request):
        request.answer(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>")

    def stalls_and_stores_just_before_the_retry(self, request):
        self.delayed = request
        request.rfile.read(1)


@pytest.fixture(params=[name for name in vars(Proxy) if not name.startswith("_")])
def stores(request, minio, bucket, monkeypatch):
    """The same store twice: through the proxy, and directly."""
    direct, proxy = open_store(bucket.url), Proxy(minio.port, request.param)
    if "stalls" in request.param:
        # The direct client shares this deadline, so tests are patient with it too.
        monkeypatch.setattr(bucket_module, "_ANSWER_S", 0.3)
    with http_stub(proxy) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        yield open_store(bucket.url), direct
    assert proxy.fault is None, "the fault never happened"


def patiently(request):
    return RetryPolicy(60).keep_trying(request)


async def claim(store, owner):
    return await patiently(ClaimBatch(store, "run", 64, [ATTEMPT], owner, f"nonce-{owner}").settle)


@pytest.mark.parametrize("stores", ["stores_and_resets"], indirect=True)
async def test_a_reset_connection_does_not_fail_a_command_that_has_no_patience(stores):
    await probe(stores[0], "nonce")

    assert await stores[1].keys("") == []


async def test_a_free_claim_is_won_exactly_once(stores):
    faulty, direct = stores

    assert await claim(faulty, "first") == [ATTEMPT]
    assert await claim(direct, "second") == []
    assert await patiently(lambda: owners_of(direct, "run", 64, [ATTEMPT])) == {ATTEMPT: "first"}


async def test_a_taken_claim_is_never_won(stores):
    faulty, direct = stores

    assert await claim(direct, "first") == [ATTEMPT]
    assert await claim(faulty, "second") == []


async def test_a_pack_is_stored_once_it_counts_as_stored(stores):
    faulty, direct = stores
    pack = build_pack("run", 0, [])

    await patiently(lambda: faulty.create_checked(pack.key, pack.stored))

    listed = await patiently(lambda: direct.keys(keys.PACKS))
    assert await patiently(lambda: read_packs(direct, "run", listed)) == {pack.key: []}


@pytest.mark.parametrize("has_rival", [False, True])
async def test_a_journal_knows_whose_entry_took_the_number(stores, has_rival):
    ours, rival = map(Journal, stores)
    if has_rival:
        assert await patiently(lambda: rival.append(Halt("rival"), 1))

    assert await patiently(lambda: ours.append(Cancel(), 2)) is not has_rival

    await patiently(rival.catch_up)
    assert ours.records == rival.records
    assert [record.entry for record in ours.records] == [Halt("rival") if has_rival else Cancel()]
