"""The ready agent's loop: ask the model, run the tools that it calls, and ask again."""

import asyncio
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dfah._ready.functions import Tool
from dfah._ready.setup import Setup
from dfah_protocol import __version__
from dfah_protocol.canonical import canonical_json, content_hash, to_plain
from dfah_protocol.errors import AgentContractError, ToolExecutionError
from dfah_protocol.price import FIRST_TOKEN_MS, LARGEST_INPUT, MODEL_CALLS
from dfah_protocol.records.episode import Usage
from dfah_protocol.records.manifest import SAMPLING_FIELDS, Manifest, WireRequest
from dfah_protocol.records.suite import Case, Suite, ToolSpec, value_type
from dfah_protocol.redaction import mask
from dfah_worker.agents import RunContext
from dfah_worker.conversations import Conversation, CutShort
from dfah_worker.manifests import suite_fields
from dfah_worker.tools import ToolRegistry, ToolSession

if TYPE_CHECKING:
    from dfah._ready.chat import Call, Endpoint, Turn

_ADAPTER = "dfah-ready"
# Raise it with any change to what is sent, since runs on either side would not be comparable.
_ADAPTER_VERSION = "1"
_NO_SUITE = {
    "suite_id": "unbound",
    "suite_version": "0.0.0",
    "decision_ontology": (),
    "fixture_hash": "0" * 64,
}
_LONGEST_ERROR_TEXT = 500
# The session rejects arguments that have no JSON form, and records the call as it does so.
_UNREADABLE_ARGUMENTS = {"arguments": object()}


class ReadyAgent:
    replays_any_suite = True

    def __init__(
        self, setup: Setup, tools: Sequence[Tool], suite: Suite | None, endpoint: "Endpoint | None"
    ) -> None:
        self._setup = setup
        self._endpoint = endpoint
        self.tools = ToolRegistry()
        for tool in tools:
            self.tools.register(tool.spec, tool.function)
        self.own_tool_specs = tuple(tool.spec for tool in tools)
        self.suite = suite and suite.model_copy(update={"tools": self.own_tool_specs})
        self._options = _request_options(setup, self.own_tool_specs)
        behaviour = [setup.prompt, setup.max_turns, setup.stream, self.own_tool_specs]
        self.manifest = Manifest.model_validate(
            {
                **(suite_fields(suite) if suite else _NO_SUITE),
                **{name: setup.settings.get(name) for name in SAMPLING_FIELDS},
                "provider": setup.provider,
                "model": setup.model,
                "endpoint": setup.base_url,
                "tool_schema_hash": self.tools.schema_hash,
                "request_parameters": setup.settings,
                "adapter": _ADAPTER,
                "adapter_version": _ADAPTER_VERSION,
                "library_version": __version__,
                "implementation_hash": content_hash([*behaviour, [t.source_hash for t in tools]]),
            }
        )

    async def arun(self, case: Case, context: RunContext) -> Conversation:
        if self._endpoint is None or context.tools is None:
            raise AgentContractError("a ready agent needs its endpoint and a tool session to run")
        messages = [
            {"role": "system", "content": self._instructions(case, context)},
            {"role": "user", "content": _as_text(case.input)},
        ]
        payload = {**self._options, "messages": messages}
        first_request = self._attest(payload)
        turns = []
        while True:
            turn = await self._endpoint.complete(payload)
            turns.append(turn)
            messages.append(turn.as_message())
            cut_short = self._cut_short(turn, len(turns))
            if cut_short or not turn.calls:
                break
            # Tasks start in order, so parallel calls are recorded as the model listed them.
            messages += await asyncio.gather(*(_answer(call, context.tools) for call in turn.calls))
        return Conversation(
            output_text=turn.text,
            trajectory=context.tools.trajectory(),
            wire_request=first_request,
            usage=_usage(turns),
            cost_usd=None,
            cut_short=cut_short,
            messages=messages,
        )

    def _instructions(self, case: Case, context: RunContext) -> str:
        prompt, kind = self._setup.prompt.strip(), value_type(case)
        if ("ANSWER:" if kind else "DECISION:") in prompt:
            return prompt
        labels = ", ".join(context.decisions)
        line = f"`ANSWER: <{kind}>`" if kind else f"`DECISION: <label>`. The labels are: {labels}"
        return f"{prompt}\n\nEnd your answer with one line {line}.".lstrip()

    def _attest(self, payload: dict[str, Any]) -> WireRequest:
        return WireRequest.from_payload(
            provider=self.manifest.provider,
            model=payload["model"],
            endpoint=self.manifest.endpoint,
            payload=payload,
            parameters=self.manifest.request_parameters,
            adapter=_ADAPTER,
            adapter_version=_ADAPTER_VERSION,
        )

    def _cut_short(self, turn: "Turn", turns_taken: int) -> CutShort | None:
        if turn.finish_reason == "length":
            return "token_limit"
        return "turn_limit" if turn.calls and turns_taken >= self._setup.max_turns else None


def _request_options(setup: Setup, specs: Sequence[ToolSpec]) -> dict[str, Any]:
    options: dict[str, Any] = {"model": setup.model}
    if specs:
        options["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": spec.name,
                    "description": spec.description,
                    "parameters": to_plain(spec.input_schema) or {"type": "object"},
                },
            }
            for spec in specs
        ]
    if setup.stream:
        options |= {"stream": True, "stream_options": {"include_usage": True}}
    return options | setup.settings


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else canonical_json(value).decode()


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        parsed = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else _UNREADABLE_ARGUMENTS


async def _answer(call: "Call", session: ToolSession) -> dict[str, str]:
    """The message that answers a call. The model is told of an error, and may recover from it."""
    arguments = _parsed(call.arguments)
    try:
        content = _as_text(await session.call(call.name, **arguments))
    except ToolExecutionError as error:
        cause = f"{error}: {error.__cause__}" if error.__cause__ else str(error)
        if arguments is _UNREADABLE_ARGUMENTS:
            cause = "the arguments are not a JSON object"
        content = f"Error: {mask(cause)[:_LONGEST_ERROR_TEXT]}"
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def _usage(turns: "list[Turn]") -> Usage:
    details: dict[str, float] = {MODEL_CALLS: len(turns)}
    if turns[0].first_token_ms is not None:
        details[FIRST_TOKEN_MS] = round(turns[0].first_token_ms, 3)
    counted = [turn.tokens for turn in turns if turn.tokens and turn.tokens.is_whole]
    if len(counted) < len(turns):
        # The sum of some turns would pass for the whole, and understate the cost.
        return Usage(provider_usage=details)
    inputs = [tokens.prompt_tokens or 0 for tokens in counted]
    return Usage(
        input_tokens=sum(inputs),
        output_tokens=sum(tokens.completion_tokens or 0 for tokens in counted),
        cached_input_tokens=sum(tokens.cached for tokens in counted),
        reasoning_tokens=sum(tokens.reasoning for tokens in counted),
        provider_usage=details | {LARGEST_INPUT: max(inputs)},
    )
