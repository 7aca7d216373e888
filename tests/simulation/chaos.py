"""One seed's story: runs are submitted, everything goes wrong for a while, and then it stops."""

import asyncio
import re
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

from dfah_coordinator.runs import lifecycle, turns
from dfah_protocol.errors import ArtifactError, ConfigurationError, ProviderUnavailableError
from simulation import promises
from simulation.world import simulate

RESERVATION = 1000
EARLY_POLICIES = {
    6: {"max_decision_flip_rate": 0.2},
    7: {"min_dar": 0.55, "require_complete": False},
}


class AuthenticationError(Exception):
    status_code = 401


class _Chaos:
    def __init__(self, world):
        self.world, self.random = world, world.random
        self.timeout_s = self.random.choice([1.0, 3.0])
        self.misbehaves = self.random.random() < 0.4
        self.has_wrong_key = self.random.random() < 0.06
        self.is_stormy = True
        self.crew = []
        self.sick = None
        self.deletions = []
        world.behave = self.behave
        world.grace_s = self.random.choice([0.5, 2.0])

    async def behave(self, call):
        random = self.random
        call.cost_micros = random.choice([RESERVATION, RESERVATION, RESERVATION // 3, 0])
        if self.has_wrong_key:
            raise AuthenticationError
        await asyncio.sleep(random.uniform(0, 0.8) * self.timeout_s * random.choice([0.05, 1]))
        if self.is_stormy and random.random() < 0.08:
            raise ProviderUnavailableError(retry_after_s=random.choice([None, 1.0]))
        if self.misbehaves and random.random() < 0.1:
            await asyncio.sleep(random.choice([0, 1e6]))
            raise TypeError
        return random.choice(["yes", "yes", "no"])

    async def submit(self, name=None):
        random = self.random
        cases, replays = 24 if self.has_wrong_key else random.randint(1, 7), random.randint(2, 3)
        affordable = random.randint(replays, cases * replays + 3)
        # By the number of cases, so that the seeds' other draws stay as they are.
        gate = (
            {"policy": EARLY_POLICIES[cases], "stop_early": True} if cases in EARLY_POLICIES else {}
        )
        return await self.world.submit(
            cases,
            name=name,
            replays=replays,
            timeout_s=self.timeout_s,
            budget_micros=random.choice([None, affordable * RESERVATION]),
            reservation_micros=RESERVATION,
            refill=random.choice([0, 0, 1, 100]),
            max_rate=random.choice([None, None, None, 4.0, 30.0]),
            max_in_flight=random.choice([None, None, None, 1, 4]),
            **gate,
        )

    def start(self, role):
        world = self.world
        is_worker = role == "worker"
        self.crew.append(
            world.worker(self.random.randint(1, 5)) if is_worker else world.coordinator()
        )

    def strike(self, fault, action):
        """Hit a process some steps from now, so in the middle of whatever it does then."""
        process = self.random.choice(self.crew)

        def hit():
            self.world.weather.seen[f"{process.name.split('-')[0]} {fault}"] += 1
            action(process)

        process.after_steps(self.random.randrange(40), hit)

    def drain(self, process):
        if hasattr(process, "worker"):
            process.worker.drain()
        else:
            process.task.cancel()
        process.is_leaving = True

    def replace_the_dead(self):
        for process in list(self.crew):
            if process.is_dead or getattr(process, "is_leaving", False):
                self.crew.remove(process)
                self.start(process.name.split("-")[0])

    async def raise_limits(self, name):
        cap = (await self.world.view(name)).history.controls.budget_micros
        more = self.random.randint(0, 6) * RESERVATION
        with suppress(ConfigurationError):  # It was cancelled.
            await self.world.resume(name, budget_micros=cap and cap + more)

    def healthy(self):
        return [name for name in self.world.runs if name != self.sick]

    async def sicken(self):
        """One run's keys fail, until every other run has finished."""
        random = self.random
        self.sick = random.choice(self.world.runs)
        start = f"{self.sick}/{random.choice(['', '', 'claims', 'packs', 'journal'])}"
        sickness = random.choice(["writes fail", "writes fail", "requests fail", "requests hang"])
        self.world.weather.sick_keys[start] = sickness
        await self.submit()

    async def outwait_late_writes(self):
        """No store can keep a write that is still on its way out of a new run with the old name."""
        await asyncio.sleep(max(0, self.world.weather.late_until - self.world.now()))

    async def delete(self):
        world, random = self.world, self.random
        name = random.choice(self.healthy())
        seed = world.seed_of(name)
        await self.outwait_late_writes()
        if random.random() < 0.5:
            world.remove(name)
        else:
            await world.delete(name, wait_s=random.choice([0, 1]))
        is_replaced = random.random() < 0.6
        self.deletions.append(promises.Deletion(name, seed, world.now(), is_replaced))
        world.weather.seen["run replaced" if is_replaced else "run deleted"] += 1
        if not is_replaced:
            await self.submit()
            return
        for _ in range(100):
            await self.outwait_late_writes()
            try:
                await self.submit(name)
                return
            except (ConfigurationError, ArtifactError) as error:
                if named := re.search(r" holds (\S+) .* move that file away", str(error)):
                    self.remove_if_orphaned(f"{name}/{named[1]}")
                    await asyncio.sleep(1)
                else:  # It says to clear the folder first.
                    await world.delete(name, wait_s=0)
        raise AssertionError(f"no deletion clears {name} for a new run")

    async def remove_orphaned_entries(self):
        """As the manual says to, if a process ended before it could take a late entry back."""
        world = self.world
        for name in sorted({each.name for each in self.deletions} & set(world.runs)):
            try:
                await world.view(name)
            except ArtifactError as error:
                self.remove_if_orphaned(f"{name}/{str(error).split()[0]}")

    def remove_if_orphaned(self, key):
        writer = self.world.weather.writers.get(key)
        if writer and (writer.is_dead or writer.task.done()):
            self.world.weather.seen["late file removed by hand"] += 1
            self.world.values.pop(key, None)

    async def disturb(self):
        world, random = self.world, self.random
        chance = random.random()
        match random.choice(["kill", "kill", "freeze", "freeze", "drain", "other", "other"]):
            case _ if chance < 0.04 and self.sick is None:
                await self.sicken()
            case _ if chance > 0.96:
                await self.delete()
            case "kill":
                self.strike("killed", lambda process: process.kill())
            case "freeze":
                seconds = random.choice([0.3, 3, 12])
                self.strike("frozen", lambda process: process.freeze(seconds))
            case "drain":
                self.strike("drained", self.drain)
            case _ if random.random() < 0.4:
                world.queue.wipe()
            case _ if random.random() < 0.35:
                world.weather.seen["store down"] += 1
                world.weather.store_down_until = world.now() + random.uniform(0.2, 6)
            case _ if random.random() < 0.75:
                await self.raise_limits(random.choice(self.healthy()))
            case _:
                await world.operate(random.choice(self.healthy()), lifecycle.cancel)

    async def storm(self):
        world, random = self.world, self.random
        world.weather.store_faults = random.choice([0, 0.02, 0.1, 0.2])
        world.weather.queue_faults = random.choice([0, 0.1, 0.3])
        world.weather.latency_s = random.choice([0.001, 0.01, 0.04])
        for role in ["coordinator"] * random.randint(1, 3) + ["worker"] * random.randint(1, 3):
            self.start(role)
        if random.random() < 0.12:
            world.weather.seen["worker with the wrong store"] += 1
            world.worker(8, world.other_store())
        for _ in range(random.choice([1, 1, 2])):
            await self.submit()
        for _ in range(random.randint(2, 12)):
            await asyncio.sleep(random.expovariate(1.5))
            self.replace_the_dead()
            await self.disturb()

    async def desert(self):
        """With every process of one role dead, a run ends or says what it waits for."""
        role = self.random.choice(["worker", "coordinator"])
        for process in self.world.processes:
            if process.name.startswith(role):
                process.kill()
        for name in self.world.runs:
            await promises.ends_or_says_why(self.world, name)

    async def play(self):
        world = self.world
        await self.storm()
        for process in world.processes:
            process.after_steps(0, lambda: None)
        if self.deletions:
            await asyncio.sleep(15)  # Frozen processes wake, write too late, and take that back.
            await self.remove_orphaned_entries()
        if self.random.random() < 0.05:
            await self.desert()
        self.replace_the_dead()
        # Faults of the store and the queue go on. A run must end in spite of them.
        world.weather.store_faults = min(world.weather.store_faults, 0.02)
        self.is_stormy = False
        await promises.healthy_runs_finish(world, self.healthy(), self.sick)
        world.weather.sick_keys.clear()
        for name in world.runs:
            await world.sealed(name)
        self.has_wrong_key = False
        await promises.settle(world)
        for name in world.runs:
            stop = await promises.check(world, name, self.deletions, may_fail=self.misbehaves)
            world.weather.seen[f"run {stop}"] += 1
        for deletion in self.deletions:
            promises.stays_deleted(world, deletion, self.deletions)
        if any(each["event"] == "run_handed_over" for each in world.events):
            world.weather.seen["run handed over"] += 1
        return world.weather.seen, promises.fingerprint(world)


def run_seed(seed):
    """The faults that this seed injected, and a digest of all that happened."""
    try:
        # A story has few runs, so in every third even one counts as a crowd and takes turns.
        with patch.object(turns, "_MOST_AT_ONCE", turns._MOST_AT_ONCE if seed % 3 else 0):
            return simulate(lambda world: _Chaos(world).play(), seed)
    except Exception as error:
        error.add_note(f"repeat it with: make simulate ARGS='--first {seed} --seeds 1'")
        raise


def run_seeds(seeds):
    return sum((run_seed(seed)[0] for seed in seeds), Counter())
