"""The program agent: a fresh process for each episode, whose model calls pass the gateway."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dfah_protocol import __version__
from dfah_protocol.agent_kinds import PROGRAM, Abilities
from dfah_protocol.canonical import content_hash
from dfah_protocol.conversations import as_text
from dfah_protocol.errors import AgentContractError, SetupError
from dfah_protocol.records.manifest import Manifest
from dfah_protocol.records.suite import Case, Suite
from dfah_tracing.model_turns import turns_of_exchanges
from dfah_tracing.replays import current_run
from dfah_tracing.runs import ModelCall
from dfah_worker.agents.interface import BaseAgent, RunContext
from dfah_worker.agents.manifests import bound_fields
from dfah_worker.agents.observed import is_pinned_model, needs_decision
from dfah_worker.agents.program import environment
from dfah_worker.agents.program.build import ProgramFiles
from dfah_worker.agents.program.results import calls_so_far, program_result
from dfah_worker.agents.program.settings import CONVERSATION_ID, MODEL, ProgramSettings
from dfah_worker.agents.program.traffic import Forwarded
from dfah_worker.agents.results import DetailedResult
from dfah_worker.commands import run_process
from dfah_worker.state.current import lacking_state, state_placeholders, state_variables
from dfah_worker.templates import filled_text
from dfah_worker.tools.call_limit import ToolCallLimitReached
from dfah_worker.tools.watched import watch_calls

if TYPE_CHECKING:
    from dfah_worker.agents.program.gateway import Upstream


@dataclass(frozen=True)
class Access:
    """What only an agent that is to run needs."""

    upstream: "Upstream"
    # The worker's variables that `env` names.
    named: Mapping[str, str]


class BuildChangedError(AgentContractError):
    """Its name is the error kind that users see."""


class ProgramAgent(BaseAgent):
    conversation_remedy = (
        "if it reads a JSON list of messages, add `stdin: messages` to its file; if it keeps "
        "conversations by itself, pass it ${conversation_id} in `command` or `env`"
    )

    def __init__(
        self, settings: ProgramSettings, folder: Path, suite: Suite | None, access: Access | None
    ) -> None:
        self._settings = settings
        self._folder = folder
        self._access = access
        self._inherited: dict[str, str] = {}
        self.suite = suite
        self.files = ProgramFiles(folder, settings.words, settings.files)
        behaviour = [settings.words, settings.env, settings.stdin, self.files.hashes]
        self._manifest = Manifest.model_validate(
            {
                **bound_fields(suite),
                "provider": settings.provider,
                "model": settings.model,
                "endpoint": settings.base_url,
                "tool_schema_hash": suite.tool_schema_hash if suite else content_hash([]),
                "request_parameters": {},
                "adapter": PROGRAM.adapter,
                "library_version": __version__,
                "implementation_hash": content_hash(behaviour),
            }
        )

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    @property
    def abilities(self) -> Abilities:
        return replace(
            super().abilities,
            takes_history=self._settings.stdin == "messages",
            keeps_conversation=self._settings.names_conversation,
        )

    @property
    def display_name(self) -> str:
        return next(iter(self.files.named), self._settings.words[0])

    async def start(self) -> None:
        if self._access is not None:
            self._access.upstream.hold()
            self._inherited = {}

    async def stop(self) -> None:
        if self._access is not None:
            await self._access.upstream.release()

    async def arun(self, case: Case, context: RunContext) -> DetailedResult:
        from dfah_worker.agents.program.gateway import Gateway

        if (access := self._access) is None:
            raise AgentContractError("a program needs its endpoint's key to run")
        self._require_same_files()
        gateway = Gateway(access.upstream, context._cost_limit, partial(self._count, context))
        traffic, conversation = gateway.traffic, context._conversation
        watch_calls(partial(calls_so_far, traffic))
        if context._messages is not None:
            context._messages.follow(lambda: turns_of_exchanges(traffic.exchanges()))
        session_id = conversation.id if conversation else context.idempotency_key[:32]
        placeholders = {MODEL: self._settings.model, CONVERSATION_ID: session_id}
        placeholders |= state_placeholders()
        if missing := self._settings.named_state - placeholders.keys():
            raise SetupError(f"the program was not started: {lacking_state(min(missing))}")
        command = self._settings.command_with(placeholders)
        async with gateway.serving() as url:
            variables = self._variables(access, url, gateway.key.text, placeholders)
            given = self._given(case, context)
            try:
                ended = await run_process(command, self._folder, variables, given, gateway.stop)
            except OSError as error:
                # SetupError would write off what earlier turns have cost.
                is_first = conversation is None or not conversation.played
                failure = SetupError if is_first else AgentContractError
                raise failure(f"{command[0]} could not be started: {error.strerror}") from None
        self._require_same_files()
        if not traffic.reached_cost_limit and (lost_to := traffic.lost_to()):
            raise lost_to
        return program_result(self.manifest, ended, traffic, needs_decision(case, context))

    def _require_same_files(self) -> None:
        if name := self.files.changed():
            raise BuildChangedError(
                f"{name} has changed since the agent was loaded, so this would be another build; "
                "start the run or the worker again"
            )

    def _variables(
        self, access: Access, url: str, key: str, placeholders: Mapping[str, str]
    ) -> dict[str, str]:
        gateway = environment.gateway_variables(url, key, self._settings.api_key_env)
        known = {**access.named, **gateway, **placeholders}
        own = {name: filled_text(text, known.get) for name, text in self._settings.env.items()}
        self._inherited = self._inherited or environment.inherited(os.environ, access.upstream.key)
        variables = self._inherited | state_variables() | own
        variables["PWD"] = str(self._folder)
        return environment.for_replay(variables | gateway, current_run.get() or "replay")

    def _given(self, case: Case, context: RunContext) -> bytes:
        text = as_text(case.input)
        if self._settings.stdin == "messages":
            history = context._conversation.history if context._conversation else []
            text = as_text([*history, {"role": "user", "content": text}])
        return text.encode()

    def _count(self, context: RunContext, call: Forwarded) -> None:
        if call.request is None or (reply := call.reply) is None:
            return
        named = ModelCall(model=call.request.model, response_model=reply.model)
        limit = context._cost_limit
        if limit is not None and (not named.model or is_pinned_model(self.manifest, named)):
            if reply.tokens is None and reply.has_output:
                limit.charge_uncounted(call.body, reply.text)
            limit.charge(reply.tokens)
        if context._call_limit is not None and reply.is_whole:
            # By then the limit has ended the episode itself.
            with suppress(ToolCallLimitReached):
                for _ in (each for message in reply.messages for each in message.requests):
                    context._call_limit.count()
