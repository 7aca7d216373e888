"""The benchmark's work as an Inspect AI task: no model, four calls, three epochs."""

import os

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.solver import Generate, Solver, TaskState, solver


@solver
def four_calls() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        # Plain calls, neither validated nor hashed, so this peer does less than the others.
        results = [{"rows": limit, "high": int(state.sample_id) % 2 == 0} for limit in range(4)]
        decision = "ESCALATE" if results[-1]["high"] else "DISMISS"
        state.output = ModelOutput.from_content("noop", f"DECISION: {decision}")
        return state

    return solve


@task
def bench() -> Task:
    cases = range(1, int(os.environ["BENCH_CASES"]) + 1)
    samples = [Sample(id=number, input=f"A-{number:07d}") for number in cases]
    return Task(dataset=samples, solver=four_calls(), epochs=3)
