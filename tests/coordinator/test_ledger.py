"""Properties of the ledger and of the decisions that follow from it."""

from collections import Counter
from functools import cache

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from dfah_coordinator.planning.plans import freeze
from dfah_coordinator.runs.decide import decide
from dfah_coordinator.runs.ledger import AttemptState, Ledger
from dfah_protocol.formats.journal import Open, Release, Resume, Stop, WriteOff
from dfah_protocol.formats.pack import RATE_LIMITED, TIMED_OUT, Outcome
from dfah_protocol.formats.plan import Controls, Design
from dfah_protocol.states import EpisodeStatus
from support.scripted import answer, make_agent

RESERVATION = 300


@cache
def plan_of(cases, replays):
    agent = make_agent(answer, cases=cases)
    design = Design(replays=replays, seed=1, sample_rate=1.0, episode_timeout_s=1.0)
    return freeze(agent.manifest, agent.suite, design)


class Story:
    """A run from its opening to its seal, with the charges also kept the plain way."""

    def __init__(self, random):
        self.random = random
        self.plan = plan_of(random.randint(1, 6), random.randint(2, 4))
        self.ledger = Ledger(self.plan)
        self.entries, self.outcomes, self.charges, self.late = [], [], {}, []
        cap = random.choice([None, random.randint(0, 30 * RESERVATION)])
        self.controls = Controls(
            budget_micros=cap, reservation_micros=RESERVATION, refill=random.randint(0, 2)
        )
        self.apply(Open("id", "hash", self.controls))

    def apply(self, entry):
        self.entries.append(entry)
        self.ledger.apply(entry)

    def answer(self, attempt):
        kind = self.random.choice([None, None, TIMED_OUT, RATE_LIMITED])
        self.charges[attempt] = cost = self.random.randint(0, RESERVATION)
        status = EpisodeStatus.PROVIDER_ERROR if kind else EpisodeStatus.VALID
        self.outcomes.append(Outcome(*attempt, status, 0, 0, cost / 1e6, True, error_kind=kind))
        assert self.ledger.record(self.outcomes[-1])

    def end_one(self):
        attempt = self.random.choice(list(self.ledger.open_attempts()))
        match self.random.choice(["answer", "answer", "answer", "interrupt", "withdraw"]):
            case "answer":
                self.answer(attempt)
            case "interrupt":
                self.apply(WriteOff(interrupted=(attempt,)))
                self.late.append(attempt)
            case _:
                self.apply(WriteOff(withdrawn=(attempt,)))
                self.charges[attempt] = 0

    def steps(self):
        random = self.random
        while not isinstance(decision := decide(self.ledger, random.randint(1, 12)), Stop):
            if decision is None:
                self.end_one()
            else:
                self.apply(decision)
                released = decision.attempts(self.plan.design.replays)
                assert not self.charges.keys() & released, "an attempt was released twice"
                self.charges |= dict.fromkeys(released, RESERVATION)
            if self.late and random.random() < 0.3:
                self.answer(self.late.pop())
            if random.random() < 0.05 and self.controls.refill < 3:
                self.controls = replace(self.controls, refill=self.controls.refill + 1)
                self.apply(Resume(self.controls))
            yield
        self.stop = decision


def finished(random):
    story = Story(random)
    list(story.steps())
    return story


def state_of(ledger):
    return (
        ledger.spent_micros,
        ledger.reserved_micros,
        ledger.result_count,
        +ledger.episodes_by_state,
        list(ledger.open_attempts()),
        ledger.wanted_refills(1000),
    )


stories = given(st.randoms(use_true_random=True))


@stories
def test_the_books_balance_and_stay_under_the_cap_at_every_step(random):
    story = Story(random)
    ledger, cap = story.ledger, story.controls.budget_micros
    for _ in story.steps():
        committed = ledger.spent_micros + ledger.reserved_micros
        assert committed == sum(story.charges.values())
        assert cap is None or committed <= cap
        assert ledger.reserved_micros == RESERVATION * len(list(ledger.open_attempts()))
        assert ledger.episodes_by_state.total() == story.plan.episodes
        assert min(ledger.episodes_by_state.values()) >= 0


@stories
def test_the_order_and_repetition_of_results_do_not_matter(random):
    story = finished(random)
    other = Ledger(story.plan)
    for entry in story.entries:
        other.apply(entry)
    arrivals = story.outcomes * 2
    random.shuffle(arrivals)

    assert sum(map(other.record, arrivals)) == len(story.outcomes)
    assert state_of(other) == state_of(story.ledger)


@stories
def test_a_run_stops_only_when_it_is_done_or_cannot_afford_more(random):
    story = finished(random)
    ledger, cap = story.ledger, story.controls.budget_micros
    wants_refills = bool(ledger.wanted_refills(1))

    assert ledger.open_count == 0
    if story.stop is Stop.FINISHED:
        assert not wants_refills and not ledger.episodes_by_state[AttemptState.UNRELEASED]
    else:
        cheapest = RESERVATION * (1 if wants_refills else story.plan.design.replays)
        assert story.stop is Stop.BUDGET
        assert cap - ledger.spent_micros < cheapest


@stories
def test_behaviour_is_never_refilled_and_losses_only_up_to_the_limit(random):
    story = finished(random)
    ledger, history = story.ledger, story.ledger.history
    paid = Counter(each.episode for each in story.charges if each not in history.withdrawn)

    assert max(paid.values(), default=0) <= 1 + story.controls.refill
    for release in (entry for entry in story.entries if isinstance(entry, Release)):
        for refill in release.refills:
            before = refill._replace(number=refill.number - 1)
            assert ledger.state(before) < AttemptState.OPEN or before in history.interrupted
