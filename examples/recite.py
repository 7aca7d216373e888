"""An agent that recites recorded episodes, so that a recording can be measured like a live run.

    export RECITE_FILE=episodes.jsonl RECITE_MODEL=my-model
    dfah run --agent examples.recite:agent --replays 3

Each line of the file is one episode:

    {"model": "my-model", "task": "compliance", "case_id": "TXN-1", "replay": 0,
     "decision": "escalate", "tool_names": ["check_sanctions", "score_risk"]}

RECITE_MODEL may be left out when the file holds one model. Give --replays as recorded: fewer
recites the first ones, and a case with too few is reported as ineligible. So is one with a null
decision or null tool_names, which are missing. An empty list is an observed path with no calls.
"""

import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

import msgspec

import dfah

# Any other decision is recited too, and fails to parse.
LABEL = re.compile(r"[a-z][a-z0-9_]*")
Name = Annotated[str, msgspec.Meta(min_length=1)]
Recorded = dict[str, Any]


class Line(msgspec.Struct):
    model: Name
    task: Name
    case_id: Name | int
    replay: int
    decision: str | None
    tool_names: list[Name] | None


def label_of(decision: str | None) -> str | None:
    """A recorded decision as a suite spells it: "Needs review" is needs_review."""
    label = re.sub(r"[\s-]+", "_", (decision or "").strip().lower())
    return label or None


def parse_episode(line: str) -> Recorded:
    episode = msgspec.to_builtins(msgspec.json.decode(line, type=Line, strict=False))
    decision = label_of(episode["decision"])
    return dict(episode, case_id=str(episode["case_id"]), decision=decision)


def read_episodes(path: Path) -> list[Recorded]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise dfah.ConfigurationError(f"cannot read RECITE_FILE as UTF-8 text: {error}") from None
    episodes: dict[tuple[Any, ...], Recorded] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            episode = parse_episode(line)
        except ValueError as error:
            raise dfah.ConfigurationError(f"{path}, line {number}: {error}") from None
        # A repeated line is one episode. Counted twice, it would agree with itself.
        identity = (episode["model"], episode["task"], episode["case_id"], episode["replay"])
        if episodes.setdefault(identity, episode) != episode:
            raise dfah.ConfigurationError(f"{path}, line {number}: {identity} is recorded twice")
    if not episodes:
        raise dfah.ConfigurationError(f"{path} holds no episodes")
    return list(episodes.values())


def episodes_of_model(episodes: list[Recorded], model: str | None) -> list[Recorded]:
    models = sorted({episode["model"] for episode in episodes})
    if model is None and len(models) == 1:
        return episodes
    if model not in models:
        raise dfah.ConfigurationError(f"set RECITE_MODEL to one of: {', '.join(models)}")
    return [episode for episode in episodes if episode["model"] == model]


def replays_by_case(episodes: list[Recorded]) -> dict[str, list[Recorded]]:
    groups = defaultdict(list)
    for episode in sorted(episodes, key=lambda episode: episode["replay"]):
        groups[episode["task"], episode["case_id"]].append(episode)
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
    labels = {
        episode["decision"] for episode in recording if LABEL.fullmatch(episode["decision"] or "")
    }
    names = sorted({name for episode in recording for name in episode["tool_names"] or ()})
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
        if episode["tool_names"] is None:
            raise dfah.AgentContractError("no tool path is recorded")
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
