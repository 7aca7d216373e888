"""Rules on imported logs, which show in several ways that calls were made at once."""

import json

import pytest

from support.tabled import command


def call(name):
    return {"id": name, "name": name, "function": name, "arguments": {}}


def messages(batches, written=call):
    said = [{"role": "user", "content": "go"}]
    for batch in batches:
        said.append({"role": "assistant", "tool_calls": [*map(written, batch)]})
        said += [{"role": "tool", "id": n, "tool_call_id": n, "content": "ok"} for n in batch]
    return said


def openai(batches):
    def written(name):
        return {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}

    return [{"case": "c", "decision": "yes", "messages": messages(batches, written)}] * 2


def responses(batches):
    items = [{"role": "user", "content": "go"}]
    for batch in batches:
        items += [
            {"type": "function_call", "call_id": n, "name": n, "arguments": "{}"} for n in batch
        ]
        items += [{"type": "function_call_output", "call_id": n, "output": "ok"} for n in batch]
    return [{"case": "c", "decision": "yes", "messages": items}] * 2


def tau2(batches):
    played = {"task_id": "c", "reward_info": {"reward": 1}, "messages": messages(batches)}
    return {"simulations": [played | {"trial": n} for n in range(2)]}


def inspect_log(**parts):
    sample = {"id": "c", "input": "go", "scores": {"match": {"value": "C"}}} | parts
    return {"eval": {"task": "t"}, "samples": [sample | {"epoch": n} for n in (1, 2)]}


def inspect_messages(batches):
    return inspect_log(messages=messages(batches))


def inspect_events(batches):
    events = []
    for batch in batches:
        events += [{"event": "model"}, *(call(n) | {"event": "tool", "result": 1} for n in batch)]
    return inspect_log(events=events)


@pytest.mark.parametrize("log", [openai, responses, tau2, inspect_messages, inspect_events])
@pytest.mark.parametrize(
    ("batches", "code"), [([["screen", "pay"]], 1), ([["look", "screen"], ["pay"]], 0)]
)
def test_a_required_call_in_the_same_batch_is_too_late(tmp_path, log, batches, code):
    (tmp_path / "log.json").write_text(json.dumps(log(batches)))
    (tmp_path / "policy.yaml").write_text("rules: [{require: screen, before: pay}]")
    command("import", tmp_path / "log.json", "--out", tmp_path / "run")

    shown = command("gate", tmp_path / "run", tmp_path / "policy.yaml", expect=code).stdout
    assert ("called pay without waiting for screen" in shown) == bool(code)
