"""What every queue promises."""

import asyncio

import pytest

from dfah_protocol.messages import Topic
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.memory import MemoryQueue
from dfah_protocol.queue.settings import NatsSettings
from support.queues import take, until

NEVER_S = 3600


@pytest.fixture
def ack_wait_s():
    return NEVER_S


@pytest.fixture(params=["memory", "jetstream"])
async def queue(request, ack_wait_s):
    if request.param == "memory":
        yield MemoryQueue(ack_wait_s=ack_wait_s)
        return
    url = request.getfixturevalue("nats_server").url
    async with open_jetstream(NatsSettings((url,), ack_wait_s=ack_wait_s)) as opened:
        yield opened


def bodies(deliveries):
    return sorted(delivery.body for delivery in deliveries)


async def backlog_becomes(queue, count):
    async def is_met():
        return await queue.backlog("route") == count

    await until(is_met)


async def test_tickets_wait_for_a_subscriber_and_count_until_they_are_acked(queue):
    await queue.publish("route", [])
    assert await queue.backlog("route") == 0
    await queue.publish("route", [b"", b"a", b"a", b"\xff"])
    subscription = await queue.subscribe("route")

    deliveries = await take(subscription, 4)

    assert bodies(deliveries) == [b"", b"a", b"a", b"\xff"]
    await backlog_becomes(queue, 4)
    await subscription.ack(deliveries[:3] + deliveries[:1])
    await backlog_becomes(queue, 1)


async def test_a_subscriber_that_came_first_gets_only_its_own_route(queue):
    subscription = await queue.subscribe("route")
    waiting = asyncio.create_task(take(subscription, 1))

    await queue.publish("other", [b"theirs"])
    await queue.publish("route", [b"ours"])

    assert bodies(await waiting) == [b"ours"]
    assert await queue.backlog("other") == 1


async def test_subscribers_share_more_tickets_than_a_broker_allows_open_by_default(queue):
    tickets = sorted(b"%d" % number for number in range(1500))
    first, second = await queue.subscribe("route"), await queue.subscribe("route")
    await queue.publish("route", tickets)

    shares = await asyncio.gather(take(first, 1100), take(second, 400))

    assert bodies(shares[0] + shares[1]) == tickets


@pytest.mark.parametrize("body", [b"a", b""])
async def test_a_ticket_that_is_given_back_goes_to_another_without_the_ack_wait(queue, body):
    first, second = await queue.subscribe("route"), await queue.subscribe("route")
    await queue.publish("route", [body])

    await first.give_back(await take(first, 1))
    await first.close()

    assert bodies(await take(second, 1)) == [body]


@pytest.mark.parametrize("ack_wait_s", [0.2])
async def test_a_ticket_that_is_never_acked_comes_again(queue):
    first, second = await queue.subscribe("route"), await queue.subscribe("route")
    await queue.publish("route", [b"a"])

    await take(first, 1)

    assert bodies(await take(second, 1)) == [b"a"]


async def test_closing_strands_nothing_that_was_asked_for_but_never_pulled(queue):
    assert await queue.backlog("route") == 0
    first, second = await queue.subscribe("route"), await queue.subscribe("route")
    first.interrupt()
    assert await first.pull(10) == []
    await queue.publish("route", [b"a", b"b"])
    await backlog_becomes(queue, 2)

    await first.close()

    # A queue may repeat a ticket, and NATS does if one was on its way when the first closed.
    received = set()
    while len(received) < 2:
        received.update(bodies(await take(second, 1)))
    assert received == {b"a", b"b"}


async def test_a_pull_from_an_empty_route_ends_by_itself(queue):
    assert await (await queue.subscribe("route")).pull(1) == []


async def test_a_broadcast_reaches_every_present_listener_of_its_topic(queue):
    first, second, other = asyncio.Queue(), asyncio.Queue(), []
    await queue.broadcast(Topic.WAKE, b"too early")
    await queue.listen(Topic.WAKE, first.put_nowait)
    await queue.listen(Topic.WAKE, second.put_nowait)
    await queue.listen(Topic.WORKERS, other.append)

    await queue.broadcast(Topic.WAKE, b"run")

    assert (await first.get(), await second.get(), other) == (b"run", b"run", [])
