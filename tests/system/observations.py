"""Runs seeded agents through whichever package owns the name `dfah`, and prints what it found.

It uses only what dfah-bench 0.1.3 offers, so that both packages run this same program.
"""

import dataclasses
import json
import sys
from pathlib import Path
from random import Random

import dfah
from dfah import metrics
from dfah.parse import parse_decision
from dfah.testing import check_agent

LABELS = ("approve", "refer", "decline")
TASKS = ("aml", "kyc", "fraud")
BY_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
TOOLS = tuple(dfah.ToolSpec(name=name, input_schema=BY_ID) for name in ("find", "screen", "note"))
PARAMETERS = {"temperature": 0, "seed": 7}
VARIATIONS = ("order", "repeat", "skip", "argument", "decision")
FAILURES = (
    "raise",
    "timeout",
    "no marker",
    "tool raises",
    "hidden tool error",
    "unknown tool",
    "bad argument",
    "other model",
    "other payload",
    "no result",
)
# What each kind of agent may do, in how many of its episodes, and with how many cases.
AGENTS = {
    "stable": ((), 0, 5),
    "varying": (VARIATIONS, 0.35, 14),
    "failing": (VARIATIONS + FAILURES, 0.3, 24),
    "broken": (FAILURES[:4], 1, 2),
}
POLICIES = (
    {},
    {"min_dar": 1, "min_tar_seq": 1, "max_gap": 0, "max_flags_per_100_cases": 0},
    {
        "min_dar": 0.8,
        "max_gap": 0.1,
        "max_unanimous_path_change_rate": 0.5,
        "max_cost_per_case_usd": 1,
        "min_eligible_fraction": 0.3,
        "required_replays": 3,
        "min_observed_groups": 4,
        "require_complete": False,
        "by_task": [
            {"task": "aml", "min_dar": 0.9, "min_tar_seq": 0.75, "max_gap": 0.2},
            {"task": "kyc", "max_unanimous_path_change_rate": 0.4, "min_observed_groups": 2},
            {"task": "absent", "min_dar": 0},
        ],
    },
)
ANSWERS = (
    "DECISION: approve",
    "Because.\r\n  decision : Refer.\r\n",
    "DECISION:\napprove",
    "**DECISION: approve**",
    "DECISION: approve\nDECISION: approve",
    "DECISION: approve, I think",
    "DECISION: maybe",
    "",
)


def find(id):
    if id == "missing":
        raise KeyError(id)
    return {"id": id, "score": 1e-7, "names": ["Zoë", None]}


def path_with(twist, case_id):
    path = [("find", {"id": case_id}), ("screen", {"id": case_id}), ("note", {"id": "x"})]
    return {
        "order": path[::-1],
        "repeat": [*path, path[0]],
        "skip": path[:1],
        "argument": [*path[:2], ("note", {"id": "y"})],
        "tool raises": [("find", {"id": "missing"})],
        "hidden tool error": [*path, ("find", {"id": "missing"})],
        "unknown tool": [("invented", {})],
        "bad argument": [("find", {"id": 7})],
    }.get(twist, path)


def make_agent(kind, seed):
    twists, rate, cases = AGENTS[kind]
    suite = dfah.Suite(
        suite_id=kind,
        suite_version="1.0.0",
        decisions=LABELS,
        tools=TOOLS,
        cases=(
            dfah.Case(case_id=f"c{n}", task=TASKS[n % 5 % 3], input={"n": n}) for n in range(cases)
        ),
    )
    tools = dfah.ToolRegistry()
    for spec, function in zip(TOOLS, (find, lambda id: [], lambda id: id), strict=True):
        tools.register(spec, function)
    manifest = dfah.build_manifest(
        suite,
        provider="p",
        model="m",
        adapter="a",
        request_parameters=PARAMETERS,
        library_version="0.1.3",
        git_sha="0" * 40,
    )

    async def play(case, context):
        random = Random(f"{seed}/{case.case_id}/{context.replay_index}")
        twist = random.choice(twists) if random.random() < rate else None
        for name, arguments in path_with(twist, case.case_id):
            try:
                await context.tools.call(name, **arguments)
            except dfah.ToolExecutionError:
                if twist != "hidden tool error":
                    raise
        if twist in ("raise", "timeout"):
            raise RuntimeError() if twist == "raise" else TimeoutError()
        label = random.choice(LABELS) if twist == "decision" else LABELS[case.input["n"] % 3]
        result = dfah.AgentResult(
            output_text="It depends." if twist == "no marker" else f"DECISION: {label}",
            trajectory=context.tools.trajectory(),
            # Sums of these are exact in any order.
            cost_usd=random.randrange(8) / 64,
            wire_request=dfah.WireRequest.from_payload(
                provider="p",
                model="other" if twist == "other model" else "m",
                adapter="a",
                payload={"salt": twist == "other payload", **PARAMETERS, "temperature": 0.0},
                parameters=PARAMETERS,
            ),
        )
        return None if twist == "no result" else result

    return dfah.agent(play, manifest=manifest, tools=tools, suite=suite)


def dumped(record, *left_out):
    return record.model_dump(mode="json", exclude=set(left_out))


def observe_run(kind, seed, folder):
    agent, policies = make_agent(kind, seed), [dfah.GatePolicy(**each) for each in POLICIES]
    design = {"replays": 3 + seed % 2, "seed": seed, "sample_rate": 1 - seed % 2 / 4}
    replay = dfah.Replay(suite=agent.suite, out=folder, gate=policies[-1], **design)
    report = replay.run(agent)
    record = dfah.GateRecord.from_json(folder / "gates" / f"{report.report_id}.json")
    of_the_store = ("report_id", "episode_artifact_root_sha256", "run_plan_sha256")
    preflight = check_agent(agent, max_cases=3)
    explained = report.explain_case(folder, "c1") if design["sample_rate"] == 1 else None
    return {
        "report": dumped(report, *of_the_store, "created_at", "total_latency_ms"),
        "manifest_hash": report.manifest.hash,
        "queue": report.review_queue_breakdown,
        "explained": explained and dumped(explained),
        "gates": [dumped(dfah.Gate(policy).evaluate(report)) for policy in policies],
        "last_gate_result": dumped(replay.last_gate_result),
        "record": dumped(record, "report_id", "evaluated_at"),
        "preflight": dumped(preflight, "checks"),
        "preflight_checks": [(check.name, check.status) for check in preflight.checks],
    }


def observe_sensitivity(seed):
    random = Random(seed)
    calls = [dfah.ToolCall(name=name, execution_state="requested") for name in "ab"]
    labels = LABELS[: 1 + seed % 3]
    groups = [
        (random.choices(labels, k=size), [random.choices(calls, k=2) for _ in range(size)])
        for size in random.choices((3, 4, 5), k=6)
    ]
    gaps = [metrics.delta_dt(*group) for group in groups]
    results = (
        metrics.case_resampling_interval(gaps, n=200, seed=seed, level=0.9),
        metrics.sign_flip_permutation(gaps, n=200, seed=seed),
        metrics.subsample_replays(groups, draws=40, seed=seed),
        metrics.leave_one_case_out(gaps),
        metrics.adversarial_fallback_bound(groups, (0, 0.1, 0.3, 0.6, 1)),
        metrics.execution_summary(dfah.Trajectory(state="observed_nonempty", tool_calls=calls)),
    )
    return [*map(dataclasses.asdict, results), metrics.decision_concentration(groups[0][0])]


if __name__ == "__main__":
    found = {
        "version": dfah.__version__,
        "python": sys.version_info[:2],
        "names": sorted(dfah.__all__),
        "metric_names": sorted(metrics.__all__),
        "parses": [[each and dumped(each) for each in parse_decision(a, LABELS)] for a in ANSWERS],
        "sensitivity": [observe_sensitivity(seed) for seed in range(12)],
    }
    for kind in AGENTS:
        for seed in map(int, sys.argv[2:]):
            found[f"{kind}-{seed}"] = observe_run(kind, seed, Path(sys.argv[1], f"{kind}-{seed}"))
    print(json.dumps(found))
