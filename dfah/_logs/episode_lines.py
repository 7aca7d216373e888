"""Our own format: one JSON object for each episode. docs/importing.md lists its keys."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from msgspec import UNSET

from dfah._files.text import normal_name, shown
from dfah._logs.calls import calls_in
from dfah._logs.records import (
    BadRecord,
    Log,
    LoggedEpisode,
    amount_of,
    index_of,
    name_of,
    number_of,
    outcome_of,
    part_of,
    printable,
)
from dfah_protocol.formats.pack import LOGGED_ERROR
from dfah_tracing.runs import TracedCall

_ALIASES = {
    "case_id": "case",
    "replay_index": "replay",
    "tool_calls": "calls",
    "tool_names": "calls",
}
_SCORES = ("score", "reward")
_KEYS = {
    *("case", "replay", "task", "model", "decision", "calls", "messages", "error"),
    *("scores", *_SCORES, "cost_usd", "latency_ms"),
}
# `function` is how OpenAI nests a call. The words after the first are other SDKs'.
_ARGUMENTS, _RESULTS = ("arguments", "args", "input", "parameters"), ("result", "output")


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    return _ALIASES.get(normal := normal_name(name), normal)


def is_episode(record: Mapping[str, Any]) -> bool:
    keys = set(map(_key, record))
    return "case" in keys and not keys.isdisjoint(_KEYS - {"case", "task", "model"})


def _fields(record: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in record.items():
        if value is None or (key := _key(name)) not in _KEYS:
            continue
        if fields.setdefault(key, value) is not value and fields[key] != value:
            raise BadRecord(f"{shown(name)} and another key both give `{key}`; keep one")
    return fields


def _parsed(value: Any) -> Any:
    """JSON text as its value, so that its spacing and the order of its keys do not count."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _members(call: dict[str, Any]) -> dict[str, Any]:
    return {normal_name(k): v for k, v in (call | part_of(call, "function", dict)).items()}


def _call(given: Any) -> TracedCall | str:
    if isinstance(given, str):
        return name_of(given, "calls")
    if not isinstance(given, dict):
        raise BadRecord(f"`calls` holds {shown(given)}; give a tool's name, or an object")
    call = _members(given)
    name, failed = name_of(call.get("name"), "name"), _is_error(call.get("error"))
    arguments = next((_parsed(call[key]) for key in _ARGUMENTS if key in call), UNSET)
    returned = next((_parsed(call[key]) for key in _RESULTS if key in call), UNSET)
    if arguments is UNSET and returned is UNSET and not failed:
        return name
    if arguments in (UNSET, None, ""):
        arguments = {}
    return TracedCall(
        name=name,
        arguments=arguments if isinstance(arguments, dict) else {"arguments": arguments},
        result=returned,
        failed=failed,
        may_hide_failure=returned is UNSET and "error" not in call,
    )


def _lacks_arguments(given: Any) -> bool:
    """A call of which only the name is known has a warning of its own."""
    is_unstated = isinstance(given, dict) and _members(given).keys().isdisjoint(_ARGUMENTS)
    return is_unstated and not isinstance(_call(given), str)


def _is_error(value: Any) -> bool:
    return bool(value) and str(value).strip().lower() not in ("false", "null", "none", "nan", "")


def _calls(fields: Mapping[str, Any]) -> Sequence[TracedCall | str] | str:
    if "calls" in fields:
        calls = [*map(_call, part_of(fields, "calls", list))]
        said = () if calls else calls_in(part_of(fields, "messages", list))
        if said and not isinstance(said, str):
            return "their `calls` are empty, but their `messages` hold calls"
        return calls
    if "messages" in fields:
        return calls_in(part_of(fields, "messages", list))
    return "they have neither `calls` nor `messages`; write `calls: []` for no call"


def _decision(value: Any) -> str | None:
    if isinstance(value, str):
        return printable(value.strip()) or None
    if type(value) is float:
        return None if number_of(value, "decision") is None else f"{value:.15g}"
    return json.dumps(value, sort_keys=True)


def _scores(fields: Mapping[str, Any]) -> dict[str, float]:
    given = part_of(fields, "scores", dict) | {key: fields[key] for key in _SCORES if key in fields}
    numbers = {name_of(name, "scores"): number_of(value, name) for name, value in given.items()}
    return {name: number for name, number in numbers.items() if number is not None}


def _episode(score: str | None, record: Mapping[str, Any]) -> LoggedEpisode:
    fields = _fields(record)
    latency_ms = amount_of(fields.get("latency_ms"), "latency_ms")
    episode = LoggedEpisode(
        name_of(fields.get("case"), "case"),
        name_of(fields["task"], "task") if fields.get("task", "") != "" else "default",
        index_of(fields.get("replay"), "replay"),
        name_of(fields["model"], "model") if fields.get("model") else None,
        calls=_calls(fields),
        scores=_scores(fields),
        cost_usd=amount_of(fields.get("cost_usd"), "cost_usd"),
        latency_s=latency_ms and latency_ms / 1000,
    )
    if any(map(_lacks_arguments, fields.get("calls", ()))):
        episode.doubt = "have a call with no `arguments`, so TARstrong does not cover those"
    if _is_error(fields.get("error")):
        episode.error_kind = LOGGED_ERROR
    elif "decision" in fields and score is None:
        episode.decision = _decision(fields["decision"])
    elif score is not None or "decision" not in map(_key, record):
        if score is None and len(episode.scores) > 1:
            raise BadRecord("it has several scores and no `decision`; name one with --score")
        episode.decision = outcome_of(episode.scores.get(score or min(episode.scores, default="")))
    return episode


def episode_log(path: Path, records: Iterable[tuple[int, Any]], score: str | None) -> Log:
    return Log(path, "JSON Lines", "episodes", records, partial(_episode, score))
