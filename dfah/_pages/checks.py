"""A policy's checks in plain words: what each asks, in which direction, and by how much."""

import re
from typing import NamedTuple

from dfah._pages.links import measure_cases, score_cases
from dfah._pages.wording import MEASURE_NAMES, checked
from dfah_protocol.records.gate import GateCheck

_LEAST, _MOST = "at least", "at most"
_NAME = re.compile(r"(?:task\[(?P<task>.*?)\]\.)?(?P<rest>rule\[.*\]|score\[.*\]\.\w+|\w+)", re.S)
_INELIGIBLE, _FLAGGED = {"finding": "ineligible"}, {"figure": "flagged"}
_LOW, _HIGH = (f", {end} end of its 95% interval" for end in ("low", "high"))
_SHARES = ("dar", "tar_seq", "tar_strong")


class _Meaning(NamedTuple):
    label: str
    # Empty if the value must equal the limit.
    side: str = ""
    # The filter for the cases behind it.
    cases: dict[str, str] | None = None


def _measure(name: str, side: str, end: str = "") -> _Meaning:
    return _Meaning(MEASURE_NAMES[name] + end, side, measure_cases(name))


_MEANINGS = {
    **{name: _measure(name, _LEAST) for name in _SHARES},
    **{f"{name}_low": _measure(name, _LEAST, _LOW) for name in _SHARES},
    "gap": _measure("gap", _MOST),
    "gap_high": _measure("gap", _MOST, _HIGH),
    "decision_flip_rate": _Meaning("Share of cases that flipped", _MOST, {"figure": "dar"}),
    "unanimous_with_path_change_rate": _Meaning("Share of cases flagged", _MOST, _FLAGGED),
    "flags_per_100_cases": _Meaning("Flagged cases in 100", _MOST, _FLAGGED),
    "cost_per_case_usd": _Meaning("Cost of a case, in dollars", _MOST, {"sort": "cost_usd"}),
    "failed_tool_call_rate": _Meaning(
        "Share of calls that failed, for the worst tool", _MOST, {"figure": "failed_call"}
    ),
    "eligible_fraction": _Meaning("Share of episodes that are eligible", _LEAST, _INELIGIBLE),
    "observed_groups": _Meaning("Eligible cases", _LEAST, {"figure": "eligible"}),
    "replays": _Meaning("Replays of each case"),
    "report_complete": _Meaning("Every case was played and is eligible", cases=_INELIGIBLE),
    "artifact_verification": _Meaning("The evidence is verified"),
    "only_tools": _Meaning("The chosen tools were called"),
    "early_verdict": _Meaning("The cases that were played settle the policy"),
}


class CheckRow(NamedTuple):
    label: str
    observed: str
    limit: str
    margin: str
    cases: dict[str, str] | None


def _meaning(name: str) -> _Meaning:
    if name.startswith("rule["):
        return _Meaning(f"Share of episodes that break the rule “{name[5:-1]}”", _MOST)
    if name.startswith("score["):
        score, _, bound = name[6:].rpartition("].")
        end = {"min_low": _LOW, "max_high": _HIGH}.get(bound, "")
        side = _LEAST if bound.startswith("min") else _MOST
        return _Meaning(f"Mean {score}{end}", side, score_cases(score))
    return _MEANINGS.get(name) or _Meaning(name)


def _margin(observed: float | str, limit: float | str, side: str) -> str:
    if not side or isinstance(observed, str) or isinstance(limit, str):
        return ""
    if not (distance := abs(observed - limit)):
        return "at the limit"
    amount = f"{distance:.3g}" if distance < 100 else f"{distance:,.0f}"
    if (observed > limit) == (side == _LEAST):
        return f"{amount} to spare"
    return f"{amount} too {'low' if side == _LEAST else 'high'}"


def check_row(check: GateCheck) -> CheckRow:
    parsed = _NAME.fullmatch(check.name)
    label, side, cases = _meaning(parsed["rest"] if parsed else check.name)
    if parsed and (task := parsed["task"]):
        label, cases = f"{label}, in the task {task}", cases and cases | {"task": task}
    observed, limit = check.observed, check.expected
    if isinstance(limit, str) and limit.startswith(">="):
        limit = float(limit[2:])
    asked = f"{side or 'must be'} {checked(limit)}"
    return CheckRow(label, checked(observed), asked, _margin(observed, limit, side), cases)
