"""`dfah console`."""

import asyncio
from functools import partial

import click

from dfah._console.app import build_app
from dfah._console.settings import ConsoleSettings
from dfah._loops import run_until_stopped
from dfah._serving.server import Server, listen
from dfah.cli._nats_options import nats_options
from dfah.cli._options import Address, address_option
from dfah.cli._output import say
from dfah.cli._run_arguments import LOCAL_STORE
from dfah_protocol.log import log
from dfah_protocol.queue.jetstream import open_jetstream
from dfah_protocol.queue.settings import NatsSettings
from dfah_storage.locations import open_store


@click.command("console", epilog="Any option can be a variable: --listen is DFAH_CONSOLE_LISTEN.")
@click.option(
    "--store",
    envvar="DFAH_STORE",
    show_envvar=True,
    default=LOCAL_STORE,
    show_default=True,
    metavar="DIR|URL",
    help="Where runs are kept.",
)
@address_option(
    "--listen",
    "address",
    default="127.0.0.1:8400",
    show_default=True,
    help="Where to serve. With port 0, the log names one.",
)
@click.option(
    "--transcripts", is_flag=True, help="Show transcripts, which hold prompts and results."
)
@nats_options(required=False)
def console_command(
    *, store: str, address: Address, transcripts: bool, nats: NatsSettings | None
) -> None:
    """Serve pages and an HTTP API for the runs in a store. With --nats it asks the fleet too."""
    log.as_json = True
    runs = open_store(store)
    settings = ConsoleSettings(serves_transcripts=transcripts)
    connect = None if nats is None else partial(open_jetstream, nats)

    async def serve(stop: asyncio.Event) -> None:
        with listen(*address, "--listen") as listener:
            host, port = listener.getsockname()[:2]
            log.info("listening", host=host, port=port)
            log.info("console_ready", store=runs.url)
            say(f"open http://{f'[{host}]' if ':' in host else host}:{port}/")
            await Server(build_app(runs, settings, connect)).serve_until(stop, listener)
        log.info("console_stopped")

    run_until_stopped(serve)
