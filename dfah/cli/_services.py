"""`dfah coordinator` and `dfah worker`."""

import asyncio
import secrets
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dfah._loading.agents import serve_agents
from dfah._loading.scorers import load_scorers
from dfah._loops import run_until_stopped, unless_stopped
from dfah._runtime.workers import child_command
from dfah._serving.secret_files import read_secret
from dfah.cli._nats_options import nats_options
from dfah.cli._numbers import FiniteRange
from dfah.cli._options import SECRET_FILE, Address, address_option, store_option
from dfah.cli._run_flags import run_flag
from dfah_coordinator.runs.coordinator import Coordinator
from dfah_coordinator.runs.driver import DriverSettings
from dfah_coordinator.runs.outbox import Event, Outbox
from dfah_coordinator.shadow.expiry import keep_expiring
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.settings import NatsSettings
from dfah_protocol.waiting import task_group
from dfah_storage.locations import open_store
from dfah_storage.store import probe
from dfah_worker.service.hosting import DEFAULT_CONCURRENCY, WorkerHost, new_worker_id
from dfah_worker.service.worker import WorkerSettings

if TYPE_CHECKING:
    from dfah._serving.webhook import Webhook

_WEBHOOK_SECRET = "DFAH_WEBHOOK_SECRET"


def _webhook(url: str, secret_file: Path | None) -> "Webhook":
    from dfah._serving.webhook import Webhook  # aiohttp is slow to import.

    if (secret := read_secret(secret_file, _WEBHOOK_SECRET)) is None:
        raise ConfigurationError(
            f"--webhook needs a secret to sign with: set {_WEBHOOK_SECRET} or give "
            "--webhook-secret-file; `openssl rand -hex 32` makes one"
        )
    return Webhook(url, secret)


_listen_option = address_option(
    "--listen",
    help="Answer /healthz, /readyz and /metrics here, to anyone. With port 0, the log names one.",
)


@click.command(
    "coordinator", epilog="Any option can be a variable: --listen is DFAH_COORDINATOR_LISTEN."
)
@click.option(
    "--grace-s",
    type=FiniteRange(min=0),
    default=DriverSettings.grace_s,
    show_default=True,
    help="How long after its timeout an episode with no result counts as interrupted.",
)
@_listen_option
@address_option(
    "--spans-listen",
    help="Take the spans of deployed services here, over OTLP/HTTP, and pass them to the workers.",
)
@click.option(
    "--webhook",
    "webhook_url",
    metavar="URL",
    help="Post a signed message here when a run is sealed, halts or fails its gate.",
)
@click.option(
    "--webhook-secret-file",
    type=SECRET_FILE,
    help=f"The secret that signs them. Or put it in {_WEBHOOK_SECRET}.",
)
@click.option(
    "--webhook-event",
    "webhook_events",
    type=click.Choice([str(each) for each in Event]),
    multiple=True,
    help="Post only these. May be repeated.",
)
@store_option
@nats_options(stream=True)
def coordinator_command(
    *,
    grace_s: float,
    listen: Address | None,
    spans_listen: Address | None,
    webhook_url: str | None,
    webhook_secret_file: Path | None,
    webhook_events: tuple[str, ...],
    store: str,
    nats: NatsSettings,
) -> None:
    """Drive every open run in a store. It keeps no state of its own, and two may run at once."""
    log.as_json = True
    if not webhook_url and (webhook_secret_file or webhook_events):
        raise click.UsageError("the webhook's options need --webhook")
    webhook = _webhook(webhook_url, webhook_secret_file) if webhook_url else None

    async def serve(stop: asyncio.Event) -> None:
        runs = open_store(store)
        await probe(runs, secrets.token_hex(8))
        async with AsyncExitStack() as opened, task_group() as tasks:
            queue = await unless_stopped(stop, opened.enter_async_context(open_jetstream(nats)))
            if queue is None:
                return
            await queue.prepare_stream()
            if spans_listen is not None:
                from dfah._serving.spans import relaying_spans

                await opened.enter_async_context(
                    relaying_spans(
                        spans_listen,
                        "--spans-listen",
                        queue,
                        lambda: queue.connection.client.is_connected,
                    )
                )
            outbox = None
            if webhook is not None:
                outbox = Outbox(runs, set(map(Event, webhook_events or Event)))
                tasks.start_soon(webhook.deliver, outbox)
            coordinator = Coordinator(runs, queue, DriverSettings(grace_s=grace_s), outbox=outbox)
            with ExitStack() as http:
                if listen is not None:
                    from dfah._serving.coordinator import serving_coordinator

                    http.enter_context(serving_coordinator(listen, coordinator, runs, queue))
                tasks.start_soon(coordinator.run)
                tasks.start_soon(keep_expiring, runs)
                log.info("coordinator_ready", store=runs.url)
                await stop.wait()
            tasks.cancel_scope.cancel()
        log.info("coordinator_stopped")

    run_until_stopped(serve)


@click.command("worker", epilog="Any option can be a variable: --agent is DFAH_WORKER_AGENT.")
@click.option(
    "--agent",
    "references",
    multiple=True,
    required=True,
    metavar="MODULE:NAME|FILE",
    help="An agent to serve, or a study's file for all of its variants. May be repeated.",
)
@click.option(
    "--scorer",
    "scorers",
    multiple=True,
    metavar="MODULE:NAME",
    help="A scorer of your own that runs may use. May be repeated.",
)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 100_000),
    default=DEFAULT_CONCURRENCY,
    show_default=True,
    help="Episodes at once.",
)
@run_flag("isolation")
@_listen_option
@store_option
@nats_options()
def worker_command(
    *,
    references: tuple[str, ...],
    scorers: tuple[str, ...],
    concurrency: int,
    isolation: str,
    listen: Address | None,
    store: str,
    nats: NatsSettings,
) -> None:
    """Play episodes of the given agents. SIGTERM lets running episodes finish."""
    log.as_json = True
    load_scorers(scorers)
    agents = [served for reference in references for served in serve_agents(reference)]
    routes = [served.route for served in agents]
    for position, route in enumerate(routes):
        if (first := routes.index(route)) != position:
            raise ConfigurationError(
                f"{agents[first].reference} and {agents[position].reference} are the same build, "
                "so their tickets cannot be told apart; give each its own model or adapter name"
            )
    settings = WorkerSettings(new_worker_id(), concurrency)

    async def serve(stop: asyncio.Event) -> None:
        runs = open_store(store)
        await probe(runs, secrets.token_hex(8))
        async with AsyncExitStack() as opened:
            queue = await unless_stopped(stop, opened.enter_async_context(open_jetstream(nats)))
            if queue is None:
                return
            host = WorkerHost(agents, queue, runs.child, settings, child_command(agents, isolation))
            worker = host.worker
            with ExitStack() as http:
                if listen is not None:
                    from dfah._serving.worker import serving_worker

                    http.enter_context(serving_worker(listen, worker, concurrency, runs, queue))
                log.info("worker_ready", worker=settings.worker_id, builds=routes)
                await host.work_until(stop)
        log.info("worker_stopped", episodes=worker.episodes_played)

    run_until_stopped(serve)
