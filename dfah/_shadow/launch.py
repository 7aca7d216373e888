"""Checks the options of `shadow serve`, and starts the service."""

from functools import partial
from typing import Any

from dfah._loading.agents import serve_agent
from dfah._loading.runs import load_controls, load_settings
from dfah._loops import run_until_stopped
from dfah._serving.secret_files import read_secret
from dfah._shadow import settings
from dfah._shadow.service import ReceiverSettings, serve
from dfah_coordinator.planning.prepare import prepare_run
from dfah_coordinator.shadow.cases import trial_suite
from dfah_coordinator.shadow.scheduler import StreamSettings
from dfah_coordinator.shadow.spending import daily_cap
from dfah_protocol.agent_description import AgentDescription
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_protocol.options import OPTIONS, make_options
from dfah_storage.locations import open_store

# Shorter windows are for trying things out, and their share of a day would buy next to nothing.
_SHORTEST_SHARING_WINDOW_S = 300


def _history_refusal(agent: AgentDescription) -> str | None:
    if (refusal := agent.abilities.cannot_play(1, has_history=True)) is None:
        return None
    name = agent.name or agent.manifest.adapter
    return f"later turns are skipped, since the agent {name} {refusal}; {agent.conversation_remedy}"


def _stream_settings(options: dict[str, Any]) -> StreamSettings:
    if options["retention_s"] < (least := 2 * options["window_s"] + options["settle_s"]):
        raise ConfigurationError(
            f"--retention-s must be at least {least:g}, two windows and --settle-s, or inputs "
            "would expire before they are replayed"
        )
    # The traces are sampled; every case that comes of them is replayed.
    run = make_options({n: options[n] for n in options if n in OPTIONS and n != "sample_rate"})
    agent = serve_agent(options["agent"], to_run=False).describe()
    decisions = options["decisions"] or agent.manifest.decision_ontology
    # Refusing every window with a later turn would leave the first turns unmeasured too.
    refusal = None if options["first_turns"] else _history_refusal(agent)
    first_turns = options["first_turns"] or refusal is not None
    rules = settings.case_rules(
        decisions, options["read_only"], options["service"], first_turns=first_turns
    )
    controls, trial = load_controls(run), trial_suite(options["name"], rules)
    prepare = partial(
        prepare_run, agent, settings=load_settings(run, controls, trial, to_run=False)
    )
    prepare(trial)  # Raise now what the first window would raise in an hour.
    shares_the_day = options["window_s"] >= _SHORTEST_SHARING_WINDOW_S and run.budget_usd is None
    return StreamSettings(
        case_micros=run.replays * controls.reservation_micros if shares_the_day else None,
        rules=rules,
        history_refusal=refusal,
        key=(read_secret(options["key_file"], "DFAH_SHADOW_KEY") or "").encode() or None,
        prepare=prepare,
        daily_micros=daily_cap(
            options["daily_budget_usd"], run.replays, controls.reservation_micros
        ),
        **{n: options[n] for n in ("name", "window_s", "settle_s", "retention_s", "max_cases")},
    )


def launch(options: dict[str, Any]) -> None:
    log.as_json = True
    endpoint = ReceiverSettings(
        host=options["listen_host"],
        port=options["listen_port"],
        token=read_secret(options["token_file"], "DFAH_SHADOW_TOKEN"),
        sample_rate=options["sample_rate"],
        hook=settings.load_hook(options["redact"]),
    )
    stream = _stream_settings(options)
    run_until_stopped(partial(serve, open_store(options["store"]), stream, endpoint))
