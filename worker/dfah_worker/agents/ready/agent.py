"""The ready agent's loop: ask the model, run the tools that it calls, and ask again."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from dfah_protocol import __version__
from dfah_protocol.agent_kinds import READY
from dfah_protocol.canonical import content_hash, to_plain
from dfah_protocol.conversations import as_text
from dfah_protocol.errors import AgentContractError, ToolExecutionError
from dfah_protocol.price import FIRST_TOKEN_MS, OTHER_MODELS
from dfah_protocol.records.episode import Usage
from dfah_protocol.records.manifest import SAMPLING_FIELDS, Manifest, WireRequest
from dfah_protocol.records.suite import Case, Suite, ToolSpec, is_free_text, value_type
from dfah_protocol.redaction import mask
from dfah_protocol.tokens import summed_usage
from dfah_tracing.apis.chat.streamed_calls import RequestedTool
from dfah_worker.agents.interface import BaseAgent, RunContext
from dfah_worker.agents.manifests import bound_fields
from dfah_worker.agents.ready.functions import Tool
from dfah_worker.agents.ready.reply import Reply
from dfah_worker.agents.ready.settings import ReadyAgentSettings
from dfah_worker.agents.results import CutShort, DetailedResult
from dfah_worker.tools.registry import ToolRegistry
from dfah_worker.tools.session import ToolSession

if TYPE_CHECKING:
    from dfah_worker.agents.ready.chat import ChatClient
    from dfah_worker.mcp_tools.toolbox import Toolbox

_ADAPTER = str(READY.adapter)
# Raise it with any change to what is sent, since runs on either side would not be comparable.
_ADAPTER_VERSION = "1"
# OpenRouter's and LiteLLM's.
_FALLBACK_SETTINGS = ("models", "fallbacks")
_LONGEST_ERROR_TEXT = 500
_NOT_RUN = "Not run: only one tool may be called in a turn. Call it again if you still need it."
# The session rejects arguments that have no JSON form, and records the call as it does so.
_UNREADABLE_ARGUMENTS = {"arguments": object()}


class ReadyAgent(BaseAgent):
    def __init__(
        self,
        settings: ReadyAgentSettings,
        tools: Sequence[Tool],
        suite: Suite | None,
        client: "ChatClient | None",
        toolbox: "Toolbox | None" = None,
    ) -> None:
        self._toolbox = toolbox
        self._settings = settings
        self._client = client
        self.tools = ToolRegistry()
        for tool in tools:
            self.tools.register(tool.spec, tool.function)
        specs = tuple(tool.spec for tool in tools)
        self.suite = suite and suite.model_copy(update={"tools": specs})
        self._options = _request_options(settings, specs)
        behaviour = [settings.prompt, settings.max_turns, settings.stream, specs]
        # Only when set, so that an agent without them keeps its manifest.
        if any(limits := (settings.one_tool_a_turn, settings.max_calls_at_once)):
            behaviour.append(limits)
        self._manifest = Manifest.model_validate(
            {
                **bound_fields(suite),
                **{name: settings.settings.get(name) for name in SAMPLING_FIELDS},
                "provider": settings.provider,
                "model": settings.model,
                "endpoint": settings.base_url,
                "tool_schema_hash": self.tools.schema_hash,
                "request_parameters": settings.settings,
                "adapter": _ADAPTER,
                "adapter_version": _ADAPTER_VERSION,
                "library_version": __version__,
                "implementation_hash": content_hash([*behaviour, [t.source_hash for t in tools]]),
            }
        )

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    async def start(self) -> None:
        if self._client is not None:
            self._client.hold()
        if self._toolbox is not None:
            await self._toolbox.start()

    async def stop(self) -> None:
        if self._toolbox is not None:
            await self._toolbox.stop()
        if self._client is not None:
            await self._client.release()

    def conversing(self, context: RunContext) -> AbstractAsyncContextManager[None]:
        return nullcontext() if self._toolbox is None else self._toolbox.in_use()

    async def arun(self, case: Case, context: RunContext) -> DetailedResult:
        if self._toolbox is None or context._conversation is not None:
            return await self._play_turn(case, context)
        async with self.conversing(context):
            return await self._play_turn(case, context)

    async def _play_turn(self, case: Case, context: RunContext) -> DetailedResult:
        if self._client is None or context.tools is None:
            raise AgentContractError("a ready agent needs its endpoint and a tool session to run")
        messages = self._messages_before(case, context)
        messages.append({"role": "user", "content": as_text(case.input)})
        context.keep_messages(messages)
        payload = {**self._options, "messages": messages}
        first_request = self._attest(payload)
        replies: list[Reply] = []
        limit, problem, loss = context._cost_limit, None, None
        cut_short: CutShort | None
        while True:
            if limit is not None and limit.is_reached:
                cut_short = "cost_limit"
                break
            reply = await self._client.complete(payload)
            replies.append(reply)
            if limit is not None and not _is_fallback(reply, self._settings):
                limit.charge(reply.tokens)
            messages.append(reply.as_message())
            cut_short, problem = self._cut_short(reply, len(replies)), reply.problem
            if cut_short or problem or not reply.calls:
                break
            messages += await self._answers(reply.calls, context.tools)
            if loss := self._toolbox and self._toolbox.loss():
                break
        return DetailedResult(
            output_text=replies[-1].text if replies else "",
            trajectory=context.tools.trajectory(),
            wire_request=first_request,
            usage=_usage(replies, self._settings),
            # With no reply, earlier turns had spent the reservation.
            cost_usd=None if replies else 0.0,
            cut_short=cut_short,
            problem=loss or (_unreadable(problem) if problem else None),
        )

    async def _answers(
        self, calls: Sequence[RequestedTool], session: ToolSession
    ) -> list[dict[str, str]]:
        # Many endpoints pass over `parallel_tool_calls`, so the loop holds the model to it.
        allowed = 1 if self._settings.one_tool_a_turn else len(calls)
        slots = asyncio.Semaphore(self._settings.max_calls_at_once or allowed)

        async def in_a_slot(call: RequestedTool) -> dict[str, str]:
            async with slots:
                return await _answer(call, session)

        session._expect_together(allowed)
        # Tasks start in order, so parallel calls are recorded as the model listed them.
        answers = await asyncio.gather(*map(in_a_slot, calls[:allowed]))
        return answers + [_tool_message(call, _NOT_RUN) for call in calls[allowed:]]

    def _messages_before(self, case: Case, context: RunContext) -> list[dict[str, Any]]:
        messages = [{"role": "system", "content": self._instructions(case, context)}]
        if (conversation := context._conversation) is None:
            return messages
        # Each turn adds to the same list, so the model still sees earlier calls and their results.
        messages += to_plain(conversation.fixed_history)
        kept: list[dict[str, Any]] = conversation.state.setdefault("messages", messages)
        return kept

    def _instructions(self, case: Case, context: RunContext) -> str:
        prompt, kind = self._settings.prompt.strip(), value_type(case)
        if is_free_text(case) or ("ANSWER:" if kind else "DECISION:") in prompt:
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

    def _cut_short(self, reply: Reply, turns: int) -> CutShort | None:
        if reply.cut_short:
            return reply.cut_short
        return "turn_limit" if reply.calls and turns >= self._settings.max_turns else None


def _request_options(settings: ReadyAgentSettings, specs: Sequence[ToolSpec]) -> dict[str, Any]:
    options: dict[str, Any] = {"model": settings.model}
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
        if settings.one_tool_a_turn:
            options["parallel_tool_calls"] = False
    if settings.stream:
        options |= {"stream": True, "stream_options": {"include_usage": True}}
    return options | settings.settings


def _parsed(arguments: str) -> dict[str, Any]:
    try:
        parsed = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else _UNREADABLE_ARGUMENTS


async def _answer(call: RequestedTool, session: ToolSession) -> dict[str, str]:
    """The message that answers a call. The model is told of an error, and may recover from it."""
    arguments = _parsed(call.arguments)
    try:
        content = as_text(await session.call(call.name, **arguments))
    except ToolExecutionError as error:
        cause = f"{error}: {error.__cause__}" if error.__cause__ else str(error)
        if arguments is _UNREADABLE_ARGUMENTS:
            cause = "the arguments are not a JSON object"
        content = f"Error: {mask(cause)[:_LONGEST_ERROR_TEXT]}"
    return _tool_message(call, content)


def _tool_message(call: RequestedTool, content: str) -> dict[str, str]:
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def _unreadable(problem: str) -> tuple[str, str]:
    return "unreadable_reply", (
        f"the model's reply was not fully understood: {problem}. "
        "If the endpoint cannot answer otherwise, call it from an adapter"
    )


def _is_fallback(reply: Reply, settings: ReadyAgentSettings) -> bool:
    """Without a list of fallbacks, another name in a reply is only an alias or a dated version."""
    return reply.model != settings.model and any(map(settings.settings.get, _FALLBACK_SETTINGS))


def _usage(replies: list[Reply], settings: ReadyAgentSettings) -> Usage:
    waited_ms = replies[0].first_token_ms if replies else None
    details = {} if waited_ms is None else {FIRST_TOKEN_MS: round(waited_ms, 3)}
    if others := sum(_is_fallback(reply, settings) for reply in replies):
        details[OTHER_MODELS] = others
    return summed_usage([reply.tokens for reply in replies], details)
