"""A deployed service: one HTTP request for each turn."""

import secrets
from collections.abc import Mapping
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from dfah_protocol import __version__
from dfah_protocol.addresses import parse_address
from dfah_protocol.agent_kinds import SERVICE, Abilities
from dfah_protocol.canonical import content_hash
from dfah_protocol.errors import AgentContractError
from dfah_protocol.price import OTHER_MODELS
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, Suite, tool_schema_hash
from dfah_protocol.tokens import summed_usage
from dfah_protocol.trace_notes import TraceNotes
from dfah_tracing.message_lists import read_message_list
from dfah_tracing.model_turns import turns_of_spans
from dfah_tracing.replays import REPLAY_MARK, current_run, new_inbox, new_trace_id
from dfah_worker.agents.interface import BaseAgent, RunContext
from dfah_worker.agents.manifests import bound_fields
from dfah_worker.agents.observed import needs_decision, observed_result, with_notes
from dfah_worker.agents.results import DetailedResult
from dfah_worker.agents.service import replies
from dfah_worker.agents.service.requests import ServiceRequest, request_for, said_by_user
from dfah_worker.agents.service.settings import ServiceSettings
from dfah_worker.agents.service.traces import TraceReader
from dfah_worker.agents.span_inbox import SpanInbox
from dfah_worker.templates import names_in

if TYPE_CHECKING:
    from dfah_worker.agents.service.client import ServiceClient

_PINNED = ("url", "headers", "request", *replies.LOCATIONS)


class ServiceAgent(BaseAgent):
    conversation_remedy = (
        "put ${messages} or ${history} in `request`, or ${conversation_id} for a service that "
        "remembers the turns itself"
    )

    def __init__(
        self,
        settings: ServiceSettings,
        variables: Mapping[str, str],
        suite: Suite | None,
        client: "ServiceClient | None",
    ) -> None:
        self.suite = suite
        self._settings = settings
        self._variables = variables
        self._client = client
        self._manifest = _manifest(settings, suite)
        self._traces: TraceReader | None = None
        if (spans := settings.span_source) is not None:
            self.span_inbox = SpanInbox(parse_address(spans.listen))
            self._traces = TraceReader(spans, self.span_inbox)
        names = set(names_in([settings.url, settings.headers, settings.request]))
        self._abilities = replace(
            SERVICE.abilities,
            takes_history=not names.isdisjoint(("messages", "history")),
            keeps_conversation="conversation_id" in names,
        )

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    @property
    def abilities(self) -> Abilities:
        return self._abilities

    @property
    def display_name(self) -> str:
        return f"at {self.manifest.endpoint}"

    async def start(self) -> None:
        if self._client is not None:
            self._client.hold()

    async def stop(self) -> None:
        if self._client is not None:
            await self._client.release()

    async def arun(self, case: Case, context: RunContext) -> DetailedResult:
        settings, decides = self._settings, needs_decision(case, context)
        request = request_for(settings, self._variables, case, context)
        caller_id = secrets.token_hex(8)
        if self._traces is None or self.span_inbox is None:
            reply = await self._post(request, new_trace_id(new_inbox()), caller_id)
            answer = replies.answer_in(reply, settings.answer, decides)
            context.keep_messages(messages := replies.messages_in(reply, str(settings.messages)))
            run = read_message_list(messages, said=said_by_user(case, context))
            return self._with_spending(observed_result(self.manifest, answer, run, decides), reply)
        with self.span_inbox.expecting() as trace:
            if context._messages is not None:
                context._messages.follow(lambda: turns_of_spans(trace.spans.values()))
            reply = await self._post(request, trace.trace_id, caller_id)
            answer, replied = replies.answer_in(reply, settings.answer, decides), perf_counter()
            read = await self._traces.read(trace, caller_id, partial(replies.came_from, answer))
        result = observed_result(self.manifest, answer, read.run, decides)
        notes = TraceNotes(
            assumed_traces=int(read.is_assumed),
            late_spans=int(self.span_inbox.longest_silence_s > 0),
        )
        result = replace(
            with_notes(result, notes),
            problem=result.problem or _other_version(read.version, settings.version),
            waited_s=_waited_in_all_turns(context, perf_counter() - replied),
        )
        return self._with_spending(result, reply)

    async def _post(self, request: ServiceRequest, trace_id: str, caller_id: str) -> Any:
        if self._client is None:
            raise AgentContractError("this agent was loaded only to be described")
        tracing = {
            "traceparent": f"00-{trace_id}-{caller_id}-01",
            "baggage": f"{REPLAY_MARK}={current_run.get() or 'none'}",
        }
        return await self._client.post(request, tracing)

    def _with_spending(self, result: DetailedResult, reply: Any) -> DetailedResult:
        """What the file points to goes before what spans or messages show."""
        settings = self._settings
        if settings.usage is not None:
            seen = result.usage.provider_usage
            notes = {key: seen[key] for key in TraceNotes.__struct_fields__ if key in seen}
            notes.pop("usage_unavailable", None)
            notes |= {key: seen[key] for key in (OTHER_MODELS,) if key in seen}
            usage = summed_usage(replies.tokens_in(reply, settings.usage), notes)
            result = replace(result, usage=usage)
        if settings.cost_usd is not None:
            result = replace(result, cost_usd=replies.cost_in(reply, settings.cost_usd))
        return result


def _manifest(settings: ServiceSettings, suite: Suite | None) -> Manifest:
    spans = settings.span_source
    pinned = [getattr(settings, name) for name in _PINNED]
    return Manifest.model_validate(
        {
            **bound_fields(suite),
            "provider": settings.provider,
            "model": settings.model,
            "endpoint": urlsplit(settings.url.strip())._replace(query="", fragment="").geturl(),
            "tool_schema_hash": suite.tool_schema_hash if suite else tool_schema_hash(()),
            "adapter": SERVICE.adapter,
            "adapter_version": settings.version,
            "library_version": __version__,
            "implementation_hash": content_hash([*pinned, spans and spans.assume_complete]),
        }
    )


def _other_version(seen: str | None, pinned: str | None) -> tuple[str, str] | None:
    if seen is None or seen == pinned:
        return None
    return "trace_other_version", (
        f"the spans have the service.version {seen[:80]!r}, but the agent file has the version "
        f"{pinned!r}; name the one that is deployed"
    )


def _waited_in_all_turns(context: RunContext, waited_s: float) -> float:
    state = context._conversation.state if context._conversation else {}
    state["waited_s"] = waited_s = waited_s + float(state.get("waited_s", 0.0))
    return waited_s
