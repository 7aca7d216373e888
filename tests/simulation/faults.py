"""A store and a queue that do everything that their interfaces allow them to."""

import asyncio
import contextvars
from collections import Counter

from dfah_protocol.errors import QueueError, StoreError
from dfah_protocol.queue.memory import MemoryQueue
from dfah_storage.memory import MemoryStore
from dfah_storage.store import Store
from simulation.clock import current_process


class Weather:
    """How often things go wrong. `seen` counts the faults that were really injected."""

    def __init__(self, random):
        self.random = random
        self.store_faults = self.queue_faults = 0.0
        self.latency_s = 0.004
        self.store_down_until = 0.0
        # By the start of their keys: "requests fail", "requests hang" or "writes fail".
        self.sick_keys = {}
        # By when every write that failed has landed, other than a claim.
        self.late_until = 0.0
        self.seen = Counter()
        # By process, as a bucket would count them.
        self.requests_by = Counter()
        # The process that wrote each key.
        self.writers = {}

    def sickness(self, key, *, is_write):
        for start, sickness in self.sick_keys.items():
            if key.startswith(start) and (is_write or sickness != "writes fail"):
                self.seen[f"one run's {sickness}"] += 1
                return sickness
        return None

    def delay_s(self):
        return self.random.expovariate(1 / self.latency_s)

    def draw(self, chance, *faults):
        if not chance or self.random.random() >= chance:
            return None
        fault = self.random.choice(faults)
        self.seen[fault] += 1
        return fault


def later(delay_s, action, *arguments):
    """Outside any process: what was sent arrives, whatever becomes of its sender."""
    asyncio.get_running_loop().call_later(
        delay_s, action, *arguments, context=contextvars.Context()
    )


class FaultyStore(Store):
    def __init__(self, weather, values, requests, prefix=""):
        self._weather = weather
        self._prefix = prefix
        self.values = values
        self.requests = requests
        self.url = f"sim://{prefix}"

    async def _request(self, key, effect, *faults):
        weather, loop = self._weather, asyncio.get_running_loop()
        self.requests.append(self._prefix + key)
        weather.requests_by[current_process()] += 1
        fault = weather.draw(weather.store_faults, "store fails before", "store is slow", *faults)
        if loop.time() < weather.store_down_until:
            fault = "store fails before"
        if sickness := weather.sickness(self._prefix + key, is_write=bool(faults)):
            await asyncio.sleep(8 if sickness == "requests hang" else weather.delay_s())
            raise StoreError(f"{self._prefix}: {sickness}")
        reply, answer = loop.create_future(), []
        there_s = weather.delay_s() * (100 if fault == "store is slow" else 1)
        if fault == "write lands after its error":
            later(weather.random.uniform(0.01, 3), effect)
            if not key.startswith("claims/") or current_process() is None:
                weather.late_until = loop.time() + 3
        elif fault not in ("store fails before", "conflict with no write"):
            later(there_s, lambda: answer.append(effect()))
        later(there_s + weather.delay_s() + 1e-6, lambda: reply.done() or reply.set_result(None))
        await reply
        if fault in ("conflict with no write", "conflict with own write"):
            return False
        if fault not in (None, "store is slow"):
            raise StoreError(fault)
        return answer[0]

    async def create(self, key, value):
        writer = current_process()

        def effect():
            if is_free := self._prefix + key not in self.values:
                self._weather.writers[self._prefix + key] = writer
            self.values.setdefault(self._prefix + key, value)
            return is_free

        return await self._request(
            key,
            effect,
            "store fails after",
            "write lands after its error",
            "conflict with no write",
            "conflict with own write",
        )

    async def get(self, key):
        return await self._request(key, lambda: self.values.get(self._prefix + key))

    async def get_each(self, keys):
        # One request for all, to spare a task each. Each key is still read at its own moment.
        if not keys:
            return []
        self._weather.requests_by[current_process()] += len(keys) - 1
        found = {key: self.values.get(self._prefix + key) for key in keys}
        late = [key for key in keys if len(keys) == 1 or self._weather.random.random() < 0.5]
        await self._request(
            keys[0],
            lambda: found.update({key: self.values.get(self._prefix + key) for key in late}),
        )
        return [found[key] for key in keys]

    async def keys(self, folder):
        start, cut = self._prefix + (f"{folder}/" if folder else ""), len(self._prefix)
        return await self._request(
            folder, lambda: sorted(key[cut:] for key in self.values if key.startswith(start))
        )

    async def folders(self, folder=""):
        raise AssertionError("a service must never list the runs of its store")

    async def delete(self, key):
        await self._request(
            key,
            lambda: self.values.pop(self._prefix + key, None),
            "store fails after",
            "write lands after its error",
        )

    def child(self, folder):
        return FaultyStore(self._weather, self.values, self.requests, f"{self._prefix}{folder}/")


class Truth(MemoryStore):
    """The same values, for checks that must neither meet faults nor let the run move on."""

    async def get(self, key):
        return self.values.get(self._prefix + key)

    async def get_each(self, keys):
        return [self.values.get(self._prefix + key) for key in keys]

    def child(self, folder):
        return Truth(self.values, f"{self._prefix}{folder}/")


class _FaultySubscription:
    def __init__(self, weather, subscription):
        self._weather = weather
        self._subscription = subscription
        self.interrupt = subscription.interrupt
        self.close = subscription.close
        self.give_back = subscription.give_back

    async def pull(self, limit):
        weather, deliveries = self._weather, await self._subscription.pull(limit)
        if not deliveries:
            return []
        await asyncio.sleep(weather.delay_s())
        fault = weather.draw(weather.queue_faults, "delivery lost", "delivery doubled")
        if fault == "delivery doubled":
            return (deliveries[:1] + deliveries)[:limit]
        return [] if fault else deliveries

    async def ack(self, deliveries):
        if deliveries and not self._weather.draw(self._weather.queue_faults, "ack lost"):
            await self._subscription.ack(deliveries)


class FaultyQueue(MemoryQueue):
    def __init__(self, weather):
        super().__init__(ack_wait_s=2.0)
        self._weather = weather

    def wipe(self):
        self._weather.seen["queue wiped"] += 1
        for route in self._routes.values():
            route.ready.clear()
            route.unacked.clear()

    async def publish(self, route, bodies):
        weather, add = self._weather, self._routes[route].add
        await asyncio.sleep(weather.delay_s())
        fault = weather.draw(weather.queue_faults, "publish fails before", "publish fails after")
        for body in [] if fault == "publish fails before" else bodies:
            fate = weather.draw(
                weather.queue_faults, "ticket lost", "ticket doubled", "ticket late"
            )
            if fate in (None, "ticket doubled"):
                add([body])
            if fate in ("ticket doubled", "ticket late"):
                later(weather.random.expovariate(1.0), add, [body])
        if fault:
            raise QueueError(fault)

    async def backlog(self, route):
        if self._weather.draw(self._weather.queue_faults, "backlog fails"):
            raise QueueError("backlog fails")
        return await super().backlog(route)

    async def subscribe(self, route):
        return _FaultySubscription(self._weather, await super().subscribe(route))

    async def listen(self, topic, hear):
        weather, loop = self._weather, asyncio.get_running_loop()
        listener = contextvars.copy_context()

        def deliver(body):
            if not weather.draw(weather.queue_faults, "broadcast lost"):
                loop.call_later(weather.delay_s(), hear, body, context=listener)

        await super().listen(topic, deliver)
