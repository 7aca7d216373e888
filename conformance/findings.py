"""Holds what dfah saw against the agent's own log. A finding maps its name to the detail."""

from conformance.conversation import ALERT, ANSWER
from conformance.wires import MODEL
from dfah import traced_agent
from dfah_tracing.reader import read_episode, read_trace
from dfah_tracing.runs import Unavailable
from dfah_worker.agents.observed import observed_result

_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "reasoning_tokens")


def of_result(log, result):
    """Of what `traced_agent` made of an episode."""
    if result.problem is not None:
        return {"path unavailable": result.problem[0]}
    found = _of_calls(log["calls"], result.exchanges)
    if result.usage.total_tokens == 0:
        return found | {"tokens unavailable": ""}
    for name, true in zip(_COUNTS, log["tokens"], strict=True):
        if (seen := getattr(result.usage, name)) != true:
            found[f"{name} {'wrong' if seen else 'unseen'}"] = f"{seen}, not {true}"
    return found


def _of_calls(logged, seen):
    # A hosted search goes by the name of the tool or of its item in the answer.
    if [call.name.removesuffix("_call") for call in seen] != [call["name"] for call in logged]:
        return {"path wrong": str([call.name for call in seen])}
    found = {}
    for true, call in zip(logged, seen, strict=True):
        # The provider chooses what else a hosted call's arguments hold.
        asked = call.arguments or {}
        if true.get("hosted"):
            asked = {key: asked.get(key) for key in true["arguments"]}
        if asked != true["arguments"]:
            found["arguments wrong"] = f"{call.name}: {call.arguments}"
        if true.get("failed"):
            if call.error is None:
                found["failure unseen"] = f"{call.name}: {call.result!r}"
        elif "result" in true and (
            call.error is not None or call.result not in _forms(true["result"])
        ):
            found["result wrong"] = f"{call.name}: {call.error or call.result!r}"
        elif call.error is not None:
            found["call not counted as run"] = f"{call.name}: {call.error}"
    return found


def _forms(result):
    """Gemini takes only objects, so its clients wrap what a tool returned."""
    return result, {"result": result}


def of_replay(log, spans):
    manifest = traced_agent(str, model=MODEL, implementation_hash="0" * 64).manifest
    return of_result(log, observed_result(manifest, ANSWER, read_episode(spans)))


def of_recording(log, spans):
    """Read both as a replay and as production traffic, which must also show input and answer."""
    found = of_replay(log, spans)
    if len({span.trace_id for span in spans}) > 1:
        return found | {"several traces": ""}
    run = read_trace(spans)
    if isinstance(run, Unavailable):
        return found | {"traffic unavailable": str(run)}
    for channel, seen, true in (("input", run.input, ALERT), ("output", run.output, ANSWER)):
        if seen is None:
            found[f"{channel} unavailable"] = str(run.missing[channel])
        elif seen.strip() != true:
            found[f"{channel} wrong"] = repr(seen)
    return found
