import asyncio
import gzip
from contextlib import asynccontextmanager

import httpx
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from dfah._shadow.metrics import ShadowCollector
from dfah._shadow.service import build_app
from dfah_coordinator.shadow import intake as intake_module
from dfah_coordinator.shadow import receiver as receiver_module
from dfah_coordinator.shadow.batches import list_batches, read_batches
from dfah_coordinator.shadow.intake import Intake
from dfah_coordinator.shadow.monitor import StreamMonitor
from dfah_coordinator.shadow.receiver import Receiver
from dfah_coordinator.shadow.sampling import rank
from dfah_protocol.errors import StoreError
from dfah_storage.memory import MemoryStore
from support.traffic import as_json, as_protobuf, runs, span, trace_id

PROTOBUF, JSON = {"content-type": "application/x-protobuf"}, {"content-type": "application/json"}
GZIP = {"content-encoding": "gzip"}
BODY = as_protobuf(runs([1]))


class GatedStore(MemoryStore):
    def __init__(self):
        super().__init__()
        self.writing, self.open, self.is_down = asyncio.Event(), asyncio.Event(), False
        self.open.set()

    async def create(self, key, value):
        self.writing.set()
        await self.open.wait()
        await self.get(key)
        return await super().create(key, value)

    async def get(self, key):
        if self.is_down:
            raise StoreError("down")
        return await super().get(key)


@asynccontextmanager
async def receiving(store, *, rate=1.0, token=None, hook=None):
    intake = Intake(store, rate, hook)
    receiver = Receiver(intake, token)
    monitor = StreamMonitor(store, None, intake, 1)
    app = build_app(store, receiver, ShadowCollector("s", intake, receiver, monitor))
    writer = asyncio.create_task(intake.run())
    transport = httpx.ASGITransport(app, raise_app_exceptions=False)
    async with httpx.AsyncClient(transport=transport, base_url="http://receiver") as client:
        yield client
    writer.cancel()


def post(client, body=BODY, headers=PROTOBUF):
    return client.post("/v1/traces", content=body, headers=headers)


async def stored_ids(store):
    batches = read_batches(store, await list_batches(store))
    return [piece.trace_id async for _, batch in batches for piece in batch.pieces]


@pytest.mark.parametrize(
    ("body", "headers", "answer", "spans"),
    [
        (BODY, PROTOBUF, b"", 4),
        (gzip.compress(BODY), PROTOBUF | GZIP, b"", 4),
        (as_json(runs([1])), {"content-type": "application/json; charset=utf-8"}, b"{}", 4),
        (gzip.compress(as_json(runs([1]))), JSON | GZIP, b"{}", 4),
        (b"", PROTOBUF, b"", 0),
        (b"{}", JSON, b"{}", 0),
    ],
    ids=range(6),
)
async def test_success_is_an_empty_response_in_the_same_type(body, headers, answer, spans):
    async with receiving(store := MemoryStore()) as client:
        response = await post(client, body, headers)
    assert (response.status_code, response.content) == (200, answer)
    assert headers["content-type"].startswith(response.headers["content-type"])
    assert len(await stored_ids(store)) == spans


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (BODY + BODY[:-5], PROTOBUF, 400),
        (BODY, PROTOBUF | GZIP, 400),
        (gzip.compress(BODY)[:-4], PROTOBUF | GZIP, 400),
        (b"[1]", JSON, 400),
        (b'{"a":' + b"[" * 100_000, JSON, 400),
        (bytes(200_001), PROTOBUF, 413),
        (gzip.compress(bytes(200_001)), JSON | GZIP, 413),
        (gzip.compress(bytes(150_000)) * 2, PROTOBUF | GZIP, 413),
        (BODY, {"content-type": "text/plain"}, 415),
        (BODY, PROTOBUF | {"content-encoding": "br"}, 415),
    ],
    ids=range(10),
)
async def test_a_refusal_is_a_status_and_stores_nothing(monkeypatch, body, headers, status):
    for module in (intake_module, receiver_module):
        monkeypatch.setattr(module, "LARGEST_BODY_BYTES", 200_000)

    async def unannounced():
        yield body

    async with receiving(store := MemoryStore()) as client:
        for content in (body, unannounced()):
            response = await post(client, content, headers)
            assert response.status_code == status
            if headers["content-type"] == JSON["content-type"]:
                assert response.json()["message"]
            else:
                assert Status.FromString(response.content).message
    assert not store.values


async def test_spans_with_bad_ids_are_a_partial_success():
    spans = runs([1, 2])
    spans[0].trace_id = b"short"
    async with receiving(store := MemoryStore()) as client:
        response = await post(client, as_protobuf(spans))
    partly = ExportTraceServiceResponse.FromString(response.content).partial_success
    assert (response.status_code, partly.rejected_spans) == (200, 1)
    assert "trace id" in partly.error_message
    assert len(await stored_ids(store)) == 7


async def test_the_token_guards_traces_but_not_probes():
    async with receiving(store := MemoryStore(), token="right-token") as client:
        for given in ("", "Bearer wrong", "Basic right-token", "Bearer é".encode()):
            assert (
                await post(client, BODY, PROTOBUF | {"authorization": given})
            ).status_code == 401
        assert not store.values
        assert (
            await post(client, BODY, PROTOBUF | {"authorization": "Bearer right-token"})
        ).is_success
        assert (await client.get("/healthz")).is_success
        metrics = (await client.get("/metrics")).text
    assert 'dfah_shadow_requests_total{code="401",stream="s"} 4.0' in metrics
    assert "dfah_shadow_policy_passed{" not in metrics


async def test_whole_traces_are_sampled_and_redacted_before_they_are_stored():
    def hook(text):
        return text.replace("question", "[hidden]")

    async with receiving(store := MemoryStore(), rate=0.2, hook=hook) as client:
        await post(client, as_protobuf(runs(range(50))))
    picked = [trace_id(n) for n in range(50) if rank(trace_id(n)) < 0.2]
    assert picked and sorted(await stored_ids(store)) == sorted(picked * 4)
    (stored,) = map(zstandard.decompress, store.values.values())
    assert b"[hidden]" in stored and b"question" not in stored


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (intake_module, "_MOST_WAITING_BYTES", 1),
        (receiver_module, "_MOST_HELD_BYTES", len(BODY) + 1),
        (receiver_module, "_MOST_REQUESTS", 1),
    ],
)
async def test_a_slow_store_holds_the_answer_and_then_sheds_load(monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    (store := GatedStore()).open.clear()
    async with receiving(store) as client:
        first = asyncio.create_task(post(client))
        await store.writing.wait()
        second = await post(client)
        assert (second.status_code, second.headers["retry-after"]) == (429, "1")
        assert not first.done()
        store.open.set()
        assert (await first).is_success and (await post(client)).is_success
    assert len(await stored_ids(store)) == 8


async def test_a_store_that_is_down_gets_an_answer_that_clients_retry():
    (store := GatedStore()).is_down = True
    async with receiving(store) as client:
        assert (await post(client)).status_code == 503
        assert (await client.get("/readyz")).status_code == 503
        assert (await client.get("/healthz")).status_code == 200
        store.is_down = False
        assert (await post(client)).is_success and (await client.get("/readyz")).is_success


@pytest.mark.parametrize("time", [2**64, -(2**63) - 1])
async def test_a_time_beyond_64_bits_is_a_rejected_span(time):
    body = as_json(runs([1, 2])).replace(b'"1000000020"', b'"%d"' % time, 1)
    async with receiving(store := MemoryStore()) as client:
        response = await post(client, body, JSON)
    assert response.status_code == 200
    assert response.json()["partialSuccess"]["rejectedSpans"] == "1"
    assert trace_id(2) in await stored_ids(store)


def padded(field):
    made = span(1, 1, "x", {})
    made.MergeFromString(field * 100_000)
    return as_protobuf([made])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (lambda: padded(b"\x4a\x00"), PROTOBUF, 413),
        (lambda: padded(b"\x5a\x00"), PROTOBUF, 413),
        (lambda: as_protobuf([span(1, 1, "x", {})]) * 20_000, PROTOBUF, 413),
        (
            lambda: as_json([span(1, 1, "x", {})]).replace(
                b'"name"', b'"events":[' + b"{}," * 100_000 + b'{}],"name"'
            ),
            JSON,
            413,
        ),
        (lambda: as_protobuf(runs(range(2048))), PROTOBUF, 200),
        (lambda: as_protobuf(runs([1], calls=[("lookup", {}, "")] * 100)), PROTOBUF, 200),
    ],
    ids=["attributes", "events", "spans", "json", "a collector's batch", "a long loop"],
)
async def test_a_gzipped_body_may_hold_only_what_real_spans_of_its_size_can(body, headers, status):
    async with receiving(MemoryStore()) as client:
        response = await post(client, gzip.compress(body(), 6), headers | GZIP)
    assert response.status_code == status
