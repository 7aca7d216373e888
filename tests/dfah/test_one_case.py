"""Replaying picked cases."""

from pathlib import Path

import dfah

TOY = ("--agent", "dfah.demo:toy_agent")


def test_one_case_is_replayed_and_the_report_says_so(command):
    case_id, stored_id = "RISK-001", "CASE-001"
    whole = command("run", *TOY, "--replays", 20)
    one = command("run", *TOY, "--replays", 20, "--case", case_id)
    run = one.stdout.splitlines()[0].removeprefix("run=")
    assert run not in whole.stdout and f"--case {stored_id}" in one.stdout
    assert case_id not in Path(run, "plan.json").read_text()
    assert "picked with --case" in one.stderr
    (case,) = dfah.Report.from_json(run).case_reports
    assert (case.case_id, case.replay_count) == (stored_id, 20)
    assert f"such as {case_id!r}" in command("run", *TOY, "--case", f"{case_id}x", expect=1).output
    both = command("run", *TOY, "--case", case_id, "--sample-rate", 0.5, expect=1)
    assert "give only one" in both.output
