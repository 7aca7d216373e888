"""An agent that recites recorded episodes, so that a recording can be measured like a live run.

    export RECITE_FILE=episodes.jsonl RECITE_MODEL=my-model
    dfah run --agent examples.recite:agent --replays 3

Each line of the file is one episode:

    {"model": "my-model", "task": "compliance", "case_id": "TXN-1", "replay": 0,
     "decision": "escalate", "tool_names": ["check_sanctions", "score_risk"]}

RECITE_MODEL may be left out when the file holds one model. Give --replays as recorded: a case
with fewer recorded replays is reported as ineligible.
"""

import hashlib
import json
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import dfah

FIELDS = ("model", "task", "case_id", "replay", "decision", "tool_names")
Recorded = dict[str, Any]


def read_episodes(path: Path) -> list[Recorded]:
    episodes = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not line.strip():
            continue
        try:
            episode = json.loads(line)
            episodes.append({name: episode[name] for name in FIELDS})
        except (ValueError, TypeError, KeyError):
            raise dfah.ConfigurationError(
                f"{path}, line {number}: expected a JSON object with {', '.join(FIELDS)}"
            ) from None
    return episodes


def episodes_of_model(episodes: list[Recorded], model: str | None) -> list[Recorded]:
    models = sorted({episode["model"] for episode in episodes})
    if model is None and len(models) == 1:
        return episodes
    if model not in models:
        raise dfah.ConfigurationError(f"set RECITE_MODEL to one of: {', '.join(models)}")
    return [episode for episode in episodes if episode["model"] == model]


def replays_by_case(episodes: list[Recorded]) -> dict[str, list[Recorded]]:
    groups = defaultdict(list)
    for episode in sorted(episodes, key=lambda episode: int(episode["replay"])):
        groups[episode["task"], str(episode["case_id"])].append(episode)
    # A suite's ids are unique, so an id that two tasks share is qualified by its task.
    uses = Counter(case_id for _, case_id in groups)
    return {
        case_id if uses[case_id] == 1 else f"{task}/{case_id}": replays
        for (task, case_id), replays in sorted(groups.items())
    }


def reciting_agent(recording: list[Recorded], model: str | None) -> dfah.CallableAgent:
    episodes = episodes_of_model(recording, model)
    recorded = replays_by_case(episodes)
    # Taken from every model, so that their runs share a suite and can be compared.
    labels = {episode["decision"].strip().lower() for episode in recording if episode["decision"]}
    names = sorted({name for episode in recording for name in episode["tool_names"]})
    suite = dfah.Suite(
        suite_id="recited",
        suite_version="1.0.0",
        # A suite needs two labels, even if the model only ever gave one.
        decisions=tuple(sorted(labels if len(labels) > 1 else labels | {"other", "unused"})),
        cases=tuple(
            dfah.Case(case_id=case_id, task=replays[0]["task"], input=case_id)
            for case_id, replays in recorded.items()
        ),
        tools=tuple(dfah.ToolSpec(name=name, input_schema={"type": "object"}) for name in names),
    )
    tools = dfah.ToolRegistry()
    for spec in suite.tools:
        tools.register(spec, lambda: "recorded without arguments or results")
    identity = {"provider": "recording", "model": episodes[0]["model"], "adapter": "recite"}
    # The recording is this agent's behaviour, so it is pinned along with the code.
    implementation = Path(__file__).read_bytes() + json.dumps(recorded).encode()
    manifest = dfah.build_manifest(
        suite,
        request_parameters={},
        implementation_hash=hashlib.sha256(implementation).hexdigest(),
        **identity,
    )

    @dfah.agent(manifest=manifest, tools=tools, suite=suite)
    async def recite(case: dfah.Case, context: dfah.RunContext) -> dfah.AgentResult:
        replays = recorded[case.case_id]
        if context.tools is None or context.replay_index >= len(replays):
            raise dfah.AgentContractError(f"only {len(replays)} replays are recorded")
        episode = replays[context.replay_index]
        for name in episode["tool_names"]:
            await context.tools.call(name)
        return dfah.AgentResult(
            output_text=f"DECISION: {episode['decision'] or ''}",
            trajectory=context.tools.trajectory(),
            wire_request=dfah.WireRequest.from_payload(
                payload={"case_id": case.case_id}, parameters={}, **identity
            ),
        )

    return recite


if "RECITE_FILE" not in os.environ:
    raise dfah.ConfigurationError("set RECITE_FILE to a JSONL file of recorded episodes")
agent = reciting_agent(
    read_episodes(Path(os.environ["RECITE_FILE"])), os.environ.get("RECITE_MODEL")
)
