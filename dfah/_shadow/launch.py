"""Checks the options of `shadow serve`, and starts the service."""

from functools import partial
from typing import Any

from dfah._runtime.loading import load_agent
from dfah._runtime.loops import run_until_stopped
from dfah._runtime.spec import RunSpec, make_spec
from dfah._shadow import settings
from dfah._shadow.freezing import Freezer
from dfah._shadow.service import Endpoint, serve
from dfah_coordinator.shadow.scheduler import StreamSettings
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_protocol.money import cap_micros, format_usd
from dfah_storage.locations import open_store
from dfah_worker.jobs import ServedAgent

# Shorter windows are for trying things out, and their share of a day would buy next to nothing.
_SHORTEST_PACED_WINDOW_S = 300


def _daily_cap(usd: float | None, spec: RunSpec, reservation_micros: int) -> int | None:
    if usd is None:
        log.warning("no_daily_cap", hint="give --daily-budget-usd and --max-episode-cost-usd")
        return None
    if not reservation_micros:
        raise ConfigurationError(
            "--daily-budget-usd needs the most that one episode can cost: "
            "give --max-episode-cost-usd"
        )
    if cap_micros(usd) < (group := spec.replays * reservation_micros):
        raise ConfigurationError(
            f"--daily-budget-usd buys no whole group: {spec.replays} replays reserve "
            f"{format_usd(group)}; raise it, or lower --max-episode-cost-usd"
        )
    return cap_micros(usd)


def _stream_settings(options: dict[str, Any]) -> StreamSettings:
    if options["retention_s"] < (least := 2 * options["window_s"] + options["settle_s"]):
        raise ConfigurationError(
            f"--retention-s must be at least {least:g}, two windows and --settle-s, or inputs "
            "would expire before they are replayed"
        )
    # The traces are sampled; every case that comes of them is replayed.
    flags = set(RunSpec.__struct_fields__) - {"sample_rate"}
    spec = make_spec({name: value for name, value in options.items() if name in flags})
    served = ServedAgent.of(load_agent(options["agent"], to_run=False))
    decisions = options["decisions"] or served.agent.manifest.decision_ontology
    rules = settings.case_rules(decisions, options["read_only"], options["service"])
    freezer = Freezer(served, spec)
    freezer.rehearse(options["name"], rules)
    is_paced = options["window_s"] >= _SHORTEST_PACED_WINDOW_S and options["budget_usd"] is None
    return StreamSettings(
        case_micros=spec.replays * freezer.controls.reservation_micros if is_paced else None,
        rules=rules,
        key=(settings.read_secret(options["key_file"], "DFAH_SHADOW_KEY") or "").encode() or None,
        freeze=freezer,
        daily_micros=_daily_cap(
            options["daily_budget_usd"], spec, freezer.controls.reservation_micros
        ),
        **{n: options[n] for n in ("name", "window_s", "settle_s", "retention_s", "max_cases")},
    )


def launch(options: dict[str, Any]) -> None:
    log.as_json = True
    endpoint = Endpoint(
        host=options["listen_host"],
        port=options["listen_port"],
        token=settings.read_secret(options["token_file"], "DFAH_SHADOW_TOKEN"),
        sample_rate=options["sample_rate"],
        hook=settings.load_hook(options["redact"]),
    )
    stream = _stream_settings(options)
    run_until_stopped(partial(serve, open_store(options["store"]), stream, endpoint))
