"""The results of tau-bench and tau2-bench. The outcome is whether the reward is 1."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from dfah._logs.calls import (
    NO_MESSAGES,
    UNKNOWN_CONTENT,
    calls_among,
    calls_in,
    has_unknown_role,
    request,
    result,
)
from dfah._logs.records import (
    FAIL,
    PASS,
    Log,
    LoggedEpisode,
    amount_of,
    index_of,
    name_of,
    number_of,
    objects_of,
    part_of,
)
from dfah_protocol.canonical import bytes_hash
from dfah_protocol.formats.pack import HARNESS_ERROR, LOGGED_ERROR
from dfah_tracing.runs import TracedCall

_TAU, _TAU2 = "tau-bench", "tau2-bench"
# Both benchmarks count a reward this near to 1 as a success.
_TOLERANCE = 1e-6
# With the `act` and `react` strategies, a call is text, and its result comes from the user.
_ACTION, _API_OUTPUT = "Action:", "API output: "
# How a conversation may end and still have an outcome. The last two are limits on the agent.
_ENDINGS = (None, "user_stop", "agent_stop", "max_steps", "too_many_errors")


def _reward(episode: LoggedEpisode, value: Any) -> None:
    """The score is 1 or 0, as for pass^k, even if a variant of the benchmark gives part credit."""
    if (reward := number_of(value, "reward")) is not None:
        is_success = abs(reward - 1) <= _TOLERANCE
        if not is_success and reward:
            episode.doubt = "have a reward other than 0 or 1, which counts as 0"
        episode.decision = PASS if is_success else FAIL
        episode.scores = {"reward": float(is_success)}


def _text_hash(text: Any) -> str | None:
    return bytes_hash(json.dumps(text, sort_keys=True).encode()) if text else None


def _tau_calls(messages: list[dict[str, Any]]) -> Sequence[TracedCall] | str:
    exchanges = []
    for number, (asked, told) in enumerate(pairwise(messages)):
        output, text = told.get("content"), str(asked.get("content"))
        if told.get("role") == "user" and str(output).startswith(_API_OUTPUT):
            try:
                action = json.loads(text.rpartition(_ACTION)[2])
                exchanges.append(request(str(number), action["name"], action["arguments"]))
            except (ValueError, TypeError, KeyError, RecursionError):
                return "a tool answered an action that is not understood"
            exchanges.append(result(str(number), str(output)[len(_API_OUTPUT) :], failed=None))
    return calls_among(exchanges) if exchanges else calls_in(messages)


def _tau_episode(record: Mapping[str, Any]) -> LoggedEpisode:
    info = part_of(record, "info", dict)
    case_id = name_of(record.get("task_id"), "task_id")
    episode = LoggedEpisode(case_id, _TAU, index_of(record.get("trial"), "trial"))
    episode.calls = _tau_calls(objects_of(record, "traj"))
    if isinstance(task := info.get("task"), dict):
        episode.input_hash = _text_hash(task.get("instruction"))
    if info.get("error") is not None:
        episode.error_kind = LOGGED_ERROR
    else:
        _reward(episode, record.get("reward"))
    return episode


def tau_log(path: Path, records: Iterable[tuple[int, Any]]) -> Log:
    return Log(path, _TAU, _TAU, records, _tau_episode)


def _tau2_calls(messages: list[dict[str, Any]]) -> Sequence[TracedCall] | str:
    """The simulated user has tools too. Its calls are no part of the agent's path."""
    if has_unknown_role(messages):
        return UNKNOWN_CONTENT
    exchanges = []
    for message in messages:
        if message.get("role") == "assistant":
            for call in objects_of(message, "tool_calls"):
                if call.get("requestor") != "user":
                    exchanges.append(request(*map(call.get, ("id", "name", "arguments"))))
        elif message.get("role") == "tool":
            for each in objects_of(message, "tool_messages") or [message]:
                if each.get("requestor") != "user":
                    content, failed = each.get("content") or "", bool(each.get("error"))
                    exchanges.append(result(each.get("id"), content, failed=failed))
    return calls_among(exchanges) if messages else NO_MESSAGES


def _played(messages: list[dict[str, Any]], task: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A task may begin partway through a conversation, whose calls the agent did not make."""
    history = objects_of(part_of(task, "initial_state", dict), "message_history")
    given, start = (
        [(each.get("role"), each.get("content")) for each in listed]
        for listed in (history, messages[: len(history)])
    )
    return messages[len(history) :] if given == start else messages


def _tau2_episode(
    domain: str, model: str | None, tasks: Mapping[str, Any], record: Mapping[str, Any]
) -> LoggedEpisode:
    case_id = name_of(record.get("task_id"), "task_id")
    task = tasks.get(case_id, {})
    episode = LoggedEpisode(
        case_id,
        domain,
        index_of(record.get("trial"), "trial"),
        model,
        calls=_tau2_calls(_played(objects_of(record, "messages"), task)),
        cost_usd=amount_of(record.get("agent_cost"), "agent_cost"),
        latency_s=amount_of(record.get("duration"), "duration"),
        input_hash=_text_hash(task.get("user_scenario")),
    )
    if record.get("id") and record.get("start_time"):
        episode.identity = ascii((record["id"], record["start_time"], case_id, episode.replay))
    if (ending := record.get("termination_reason")) in _ENDINGS:
        _reward(episode, part_of(record, "reward_info", dict).get("reward"))
    else:
        episode.error_kind = HARNESS_ERROR if ending == "infrastructure_error" else LOGGED_ERROR
    return episode


def tau2_log(path: Path, header: Mapping[str, Any], records: Iterable[tuple[Any, Any]]) -> Log:
    info = part_of(header, "info", dict)
    named = part_of(info, "environment_info", dict).get("domain_name")
    domain = name_of(named or _TAU2, "domain_name")
    llm = part_of(info, "agent_info", dict).get("llm")
    model = name_of(llm, "llm") if llm else None
    tasks = {name_of(task.get("id"), "id"): task for task in objects_of(header, "tasks")}
    return Log(
        path,
        _TAU2,
        f"{_TAU2}-{domain}" if named else _TAU2,
        records,
        partial(_tau2_episode, domain, model, tasks),
        model=model,
        replays=index_of(info.get("num_trials"), "num_trials") or 0,
        case_ids=list(tasks),
        task=domain,
    )
