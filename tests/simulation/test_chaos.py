"""Seeded stories of faults, and proof that they notice when a safeguard is taken out."""

import pytest

from dfah_protocol.errors import DFAHError
from dfah_storage import journal, keys
from dfah_storage.claims import ClaimBatch
from dfah_storage.run_folder import RunFolder
from dfah_worker.service.served_run import ServedRun
from simulation.chaos import AuthenticationError, run_seed, run_seeds
from simulation.world import simulate

pytestmark = pytest.mark.slow

SEEDS, BATCH = 240, 40
PLAYED_TWICE = "promise 1|second result|added after the run was sealed"


@pytest.mark.parametrize("first", range(0, SEEDS, BATCH))
def test_the_promises_hold(first):
    seen = run_seeds(range(first, first + BATCH))

    assert seen.keys() >= {
        "worker killed",
        "worker frozen",
        "coordinator killed",
        "coordinator frozen",
        "queue wiped",
        "ticket doubled",
        "store fails before",
        "store fails after",
        "write lands after its error",
        "run finished",
        "run budget",
        "run settled",
        "run replaced",
        "run handed over",
        "worker with the wrong store",
    }


def test_a_seed_always_tells_the_same_story():
    stories = [run_seed(seed)[1] for seed in range(4)]

    assert [run_seed(seed)[1] for seed in range(4)] == stories
    assert len(set(stories)) == 4


def without_the_claim_check(monkeypatch):
    settle = ClaimBatch.settle

    async def win_everything(self):
        everything = self.__dict__.setdefault("everything", list(self._undecided.values()))
        await settle(self)
        if not self._mark.startswith(b"1 withdrawn"):
            self.won = everything
        return self.won

    monkeypatch.setattr(ClaimBatch, "settle", win_everything)


def without_the_nonce_read_back(monkeypatch):
    async def believe_conflicts(self):
        names = list(self._undecided)
        created = await self._run.create_each(names, self._mark)
        self.won += [
            self._undecided[name] for name, ours in zip(names, created, strict=True) if ours
        ]
        self._undecided.clear()
        return self.won

    monkeypatch.setattr(ClaimBatch, "settle", believe_conflicts)


def with_one_nonce_for_all_claims(monkeypatch):
    begin = ClaimBatch.__init__
    monkeypatch.setattr(
        ClaimBatch, "__init__", lambda self, *arguments: begin(self, *arguments[:-1], "same")
    )


def without_the_journals_conflict_check(monkeypatch):
    async def assume_it_was_heard(self, entry, at_us):
        page = journal.JournalRecord(journal.JOURNAL_FORMAT, *self.head, at_us, entry)
        ours = journal._encode_record(page)
        await self.folder.create_checked(keys.journal_entry(page.number), ours)
        self._take(self.head.number, ours)
        return True

    monkeypatch.setattr(journal.Journal, "append", assume_it_was_heard)


def without_setting_a_run_aside(monkeypatch):
    monkeypatch.setattr(ServedRun, "_hold_up", lambda *_: None)


def without_looking_for_the_run(monkeypatch):
    async def always(_self):
        return True

    monkeypatch.setattr(RunFolder, "_is_there", always)


# Tried first, to save time. A change of timing may move the catch to another seed.
RARE_CATCHES = {without_setting_a_run_aside: [197]}


@pytest.mark.parametrize(
    ("mutate", "symptom"),
    [
        (without_the_claim_check, PLAYED_TWICE),
        (without_the_nonce_read_back, "claimed an attempt and never played it"),
        (with_one_nonce_for_all_claims, PLAYED_TWICE),
        (without_the_journals_conflict_check, "promise [234]|does not follow|was added"),
        (without_setting_a_run_aside, "one run's trouble is not its own"),
        (without_looking_for_the_run, "deleted run|promise [12]|does not follow"),
    ],
)
def test_it_fails_without_a_safeguard(monkeypatch, mutate, symptom):
    mutate(monkeypatch)

    with pytest.raises((AssertionError, DFAHError), match=symptom):
        run_seeds([*RARE_CATCHES.get(mutate, ()), *range(SEEDS)])


def test_a_wrong_key_does_not_use_up_the_refills_of_the_last_episodes():
    async def refuse(_call):
        raise AuthenticationError

    async def story(world):
        world.behave = refuse
        world.coordinator()
        world.worker(4)
        assert (await world.sealed(await world.submit(2, refill=100))).stop == "halted"
        assert len(world.calls) < 40

    simulate(story)
