"""An agent whose true agreement is known, to test intervals and verdicts against.

In tests/, `python -m support.simulated_agent` prints the table in docs/reports.md.
"""

from random import Random

from dfah_coordinator.measures.comparison import ComparedRun, compare
from dfah_coordinator.measures.intervals import DRAWS, Verdict, mean_interval
from dfah_protocol.formats.plan import Design
from dfah_protocol.plan import Plan
from support.scripted import make_agent
from support.tabled import group

# The share of each task's cases that the agent is unsure of. The second task has twice the cases.
UNSURE = {"hard": 0.6, "easy": 0.3}
# An unsure case tosses a coin, which scores 0.75 at three replays.
TRUE_DAR = sum(1 - share / 4 for share in UNSURE.values()) / len(UNSURE)
_PLAN = Plan(
    manifest=make_agent(lambda case, context: None).manifest,
    design=Design(replays=3, seed=0, sample_rate=1, episode_timeout_s=None),
    suite_cases_total=1,
    case_ids=("unused",),
    tasks=("unused",),
)


def _suite(random, cases):
    tasks = ["easy" if number % 3 else "hard" for number in range(cases)]
    return [(str(n), task, random.random() < UNSURE[task]) for n, task in enumerate(tasks)]


def _run(random, suite):
    side = ComparedRun()
    for case_id, task, unsure in suite:
        decisions, paths = (("yes", "no"), ("a", "ab")) if unsure else (("yes",), ("a",))
        replays = [(random.choice(decisions), random.choice(paths)) for _ in range(3)]
        side(group(replays, case_id, task))
    return side


def simulate(cases, trials, draws):
    """How often the interval held the true DAR, and how often two runs got a verdict."""
    random, covered, verdicts = Random(cases), 0, 0
    for _ in range(trials):
        suite = _suite(random, cases)
        a, b = _run(random, suite), _run(random, suite)
        found = mean_interval([(c.task, c.dar) for c, _ in a.eligible.values()], draws=draws)
        covered += found.low <= TRUE_DAR <= found.high
        verdicts += compare(_PLAN, a, _PLAN, b, draws=draws).verdict is not Verdict.INCONCLUSIVE
    return covered / trials, verdicts / trials


if __name__ == "__main__":
    for size in (6, 15, 30, 90):
        print(
            "{} cases: coverage {:.1%}, false verdicts {:.1%}".format(
                size, *simulate(size, 1000, DRAWS)
            )
        )
