"""The queue works within the limits of a NATS account, or names the setting."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from dfah_protocol.errors import ConfigurationError, QueueError
from dfah_protocol.queue import jetstream
from dfah_protocol.queue.jetstream import STREAM, open_jetstream
from dfah_protocol.queue.settings import NatsSettings
from support.nats_server import NatsServer, configured_nats
from support.ports import free_port
from support.queues import until

pytestmark = pytest.mark.slow
TICKETS = {b"%d" % number for number in range(40)}


@asynccontextmanager
async def limited(folder, account="", server=""):
    configuration = f"""
        jetstream: {{limits: {{{server}}}}}
        accounts: {{A: {{jetstream: {{{account}}}, users: [{{user: u, password: p}}]}}}}
    """
    with configured_nats(folder, configuration) as running:
        async with open_jetstream(NatsSettings((running.url,), user="u", password="p")) as queue:
            yield queue


async def carries_tickets(queue):
    await queue.prepare_stream()
    await queue.publish("route", sorted(TICKETS))
    subscription, received = await queue.subscribe("route"), set()
    async with asyncio.timeout(60):
        while received != TICKETS:
            deliveries = await subscription.pull(16)
            received.update(each.body for each in deliveries)
            await subscription.ack(deliveries)
        while await queue.backlog("route"):
            await asyncio.sleep(0.02)
    return True


@pytest.mark.parametrize(
    ("account", "server"),
    [
        ("", "max_request_batch: 3"),
        ("max_ack_pending: 6", "max_ack_pending: 7"),
        ("max_bytes_required: true, max_file: 10MB", ""),
        ("max_bytes_required: true, disk_max_stream_bytes: 2MB", ""),
    ],
)
async def test_tickets_flow_within_a_limit(tmp_path, account, server):
    async with limited(tmp_path, account, server) as queue:
        assert await carries_tickets(queue)


@pytest.mark.parametrize(
    ("account", "named"),
    [
        ("max_bytes_required: true, disk_max_stream_bytes: 1KB", "disk_max_stream_bytes"),
        ("max_bytes_required: true, max_file: 1KB", "max_file"),
        ("max_streams: 1", "max_streams"),
    ],
)
async def test_a_limit_that_leaves_no_room_is_named(tmp_path, account, named):
    async with limited(tmp_path, account) as queue:
        await queue.connection.client.jetstream().add_stream(name="other", max_bytes=10)

        with pytest.raises(QueueError, match=f"raise the account's {named}"):
            await queue.prepare_stream()


@pytest.mark.parametrize("is_from_a_release_that_kept_them", [False, True])
async def test_the_consumer_of_an_old_build_makes_room(
    tmp_path, monkeypatch, is_from_a_release_that_kept_them
):
    async with limited(tmp_path, "max_consumers: 1") as queue:
        manager = queue.connection.client.jetstream()
        monkeypatch.setattr(jetstream, "_CONSUMER_LIFE_S", 0)
        await queue.publish("old", [b"kept"])
        with pytest.raises(QueueError, match="raise the account's max_consumers"):
            await queue.publish("new", [b"a"])

        monkeypatch.setattr(jetstream, "_CONSUMER_LIFE_S", 0.2)
        if is_from_a_release_that_kept_them:
            await queue.prepare_stream()
        else:
            await manager.delete_consumer(STREAM, "build-old")
            await queue.backlog("old")

        async def is_gone():
            return not await manager.consumers_info(STREAM)

        await until(is_gone)
        assert await queue.backlog("old") == 1


async def test_jetstream_in_the_domain_of_another_server(tmp_path):
    port, folder = free_port(), tmp_path / "leaf"
    folder.mkdir()
    (folder / "conf").write_text(f'leafnodes: {{remotes: [{{url: "nats://127.0.0.1:{port}"}}]}}')
    leaf = NatsServer(folder, "-c", folder / "conf", jetstream=False)
    hub = f'jetstream: {{domain: hub}}\nleafnodes: {{listen: "127.0.0.1:{port}"}}'
    with configured_nats(tmp_path, hub):
        leaf.start()
        try:
            for domain in (None, "other"):
                with pytest.raises(QueueError, match="--nats-domain"):
                    async with open_jetstream(NatsSettings((leaf.url,), domain=domain)):
                        pass
            patient = NatsSettings((leaf.url,), domain="hub", awaited_until=float("inf"))
            async with open_jetstream(patient) as queue:
                assert await carries_tickets(queue)
        finally:
            leaf.stop()


@pytest.mark.parametrize("domain", ["a.b", "a b", "*", "a\r\nPUB"])
def test_a_domain_is_one_word(domain):
    with pytest.raises(ConfigurationError, match="--nats-domain"):
        NatsSettings((), domain=domain)
