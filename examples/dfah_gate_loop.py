"""Holds two candidates to one fixed policy, and keeps the evidence for both.

    python examples/dfah_gate_loop.py --out gate-loop

Both candidates always reach the same decision. The first calls its tools in another order on the
second replay, which decision agreement alone would never show. No model or network is used.
"""

import argparse
import hashlib
import json
from pathlib import Path
from typing import Any

import dfah

POLICY = dfah.GatePolicy(
    min_dar=1.0,
    min_tar_seq=1.0,
    max_gap=0.0,
    max_flags_per_100_cases=0.0,
    required_replays=2,
    min_eligible_fraction=1.0,
    min_observed_groups=2,
)
# Each candidate, and whether it reverses its calls on the second replay.
CANDIDATES = {"01-varying-path": True, "02-fixed-path": False}
PARAMETERS = {"temperature": 0.0}

BY_ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
DAYS_SINCE_DELIVERY = dfah.ToolSpec(name="days_since_delivery", input_schema=BY_ORDER)
RETURN_WINDOW = dfah.ToolSpec(name="return_window", input_schema=BY_ORDER)
SUITE = dfah.Suite(
    suite_id="refunds",
    suite_version="1.0.0",
    decisions=("refund", "decline"),
    cases=(
        dfah.Case(case_id="recent", input={"order": "A-1"}),
        dfah.Case(case_id="late", input={"order": "A-2"}),
    ),
    tools=(DAYS_SINCE_DELIVERY, RETURN_WINDOW),
)


def make_candidate(name: str, *, reverses: bool) -> dfah.CallableAgent:
    tools = dfah.ToolRegistry()
    tools.register(DAYS_SINCE_DELIVERY, lambda order: {"A-1": 4, "A-2": 90}[order])
    tools.register(RETURN_WINDOW, lambda order: 30)
    manifest = dfah.build_manifest(
        SUITE,
        provider="local",
        model=name,
        adapter="gate-loop",
        request_parameters=PARAMETERS,
        implementation_hash=hashlib.sha256(Path(__file__).read_bytes() + name.encode()).hexdigest(),
    )

    @dfah.agent(manifest=manifest, tools=tools, suite=SUITE)
    async def candidate(case: dfah.Case, context: dfah.RunContext) -> dfah.AgentResult:
        assert context.tools is not None
        path = [DAYS_SINCE_DELIVERY.name, RETURN_WINDOW.name]
        if reverses and context.replay_index == 1:
            path.reverse()
        found = {tool: await context.tools.call(tool, **case.input) for tool in path}
        is_in_time = found[DAYS_SINCE_DELIVERY.name] <= found[RETURN_WINDOW.name]
        return dfah.AgentResult(
            output_text=f"DECISION: {'REFUND' if is_in_time else 'DECLINE'}",
            trajectory=context.tools.trajectory(),
            wire_request=dfah.WireRequest.from_payload(
                provider=manifest.provider,
                model=manifest.model,
                adapter=manifest.adapter,
                payload={**case.input, **PARAMETERS},
                parameters=PARAMETERS,
            ),
        )

    return candidate


def evaluate(candidate: dfah.CallableAgent, folder: Path) -> dict[str, Any]:
    """Replay one candidate into its folder, and return its line of the summary."""
    dfah.Replay(suite=SUITE, replays=2, out=folder, gate=POLICY).run(candidate)
    # Judge what was stored, as a reviewer who has only the folder would.
    report = dfah.Report.from_json(folder)
    result = dfah.Gate(POLICY).evaluate(report)
    record = dfah.GateRecord.from_json(folder / "gates" / f"{report.report_id}.json")
    report.to_html(folder / "report.html")
    (folder / "gate.json").write_text(result.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return {
        "candidate": folder.name,
        "passed": result.passed,
        "failed_checks": [check.name for check in result.checks if not check.passed],
        "dar": report.dar,
        "tar_seq": report.tar.seq if report.tar else None,
        "gap": report.gap,
        "flags_per_100_cases": report.flags_per_100_cases,
        "report_id": report.report_id,
        "policy_sha256": record.policy_sha256,
        "manifest_hash": report.manifest.hash,
        "run_plan_sha256": report.run_plan_sha256,
        "episode_artifact_root_sha256": report.episode_artifact_root_sha256,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Hold two candidates to one fixed policy.")
    parser.add_argument("--out", type=Path, required=True, help="a new or empty directory")
    out = parser.parse_args().out
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        parser.error(f"{out} is already in use; choose a new directory")
    out.mkdir(parents=True, exist_ok=True)
    # Saved before any candidate runs, so that it cannot be fitted to a result.
    (out / "policy.json").write_text(POLICY.model_dump_json(indent=2) + "\n", encoding="utf-8")
    outcomes = []
    for name, reverses in CANDIDATES.items():
        outcome = evaluate(make_candidate(name, reverses=reverses), out / name)
        outcomes.append(outcome)
        verdict = "PASS" if outcome["passed"] else f"FAIL ({', '.join(outcome['failed_checks'])})"
        print(f"{name}: DAR={outcome['dar']:.3f} TARseq={outcome['tar_seq']:.3f} {verdict}")
    summary = json.dumps({"fixture_hash": SUITE.fixture_hash, "candidates": outcomes}, indent=2)
    (out / "summary.json").write_text(summary + "\n", encoding="utf-8")
    print(f"summary={out / 'summary.json'}")


if __name__ == "__main__":
    main()
