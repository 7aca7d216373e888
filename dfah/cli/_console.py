"""`dfah console`."""

import asyncio
import re
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import click

from dfah._console.app import build_app
from dfah._console.settings import ConsoleSettings
from dfah._loops import run_until_stopped
from dfah._operating.problems import TOKEN_VARIABLE
from dfah._serving.secret_files import read_token
from dfah._serving.server import Server, listen
from dfah.cli._nats_options import nats_options
from dfah.cli._numbers import FiniteRange
from dfah.cli._options import SECRET_FILE, Address, address_option
from dfah.cli._output import say
from dfah.cli._run_arguments import LOCAL_STORE
from dfah.cli._target import connector
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_protocol.plan import MAX_EPISODES
from dfah_protocol.queue.settings import NatsSettings
from dfah_storage.locations import open_store

_READ_TOKEN_VARIABLE = "DFAH_CONSOLE_READ_TOKEN"
_SHORT_TOKEN = 16


def _host_names(_context: click.Context, _option: object, given: tuple[str, ...]) -> frozenset[str]:
    names = frozenset(
        name.rstrip(".") for name in " ".join(given).lower().replace(",", " ").split()
    )
    for name in names:
        if not re.fullmatch(r"[a-z0-9_.-]+", name):
            raise click.BadParameter(f"{name!r} is not a bare name, such as dfah.example.com")
    return names


def _require_token_off_loopback(host: str, settings: ConsoleSettings) -> None:
    if not settings.needs_token and not ip_address(host).is_loopback:
        raise ConfigurationError(
            f"whoever reaches {host} could read runs and spend money, so it needs a token: set "
            f"{TOKEN_VARIABLE} or give --token-file; `openssl rand -hex 32` makes one"
        )
    if any(len(token) < _SHORT_TOKEN for token in (settings.token, settings.read_token) if token):
        log.warning("token_is_short", hint="it can be guessed; use `openssl rand -hex 32`")


def _own_url(host: str, port: int) -> str:
    shown = "127.0.0.1" if ip_address(host).is_unspecified else f"[{host}]" if ":" in host else host
    return f"http://{shown}:{port}/"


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
    help="Any address but loopback needs a token. With port 0, the log names one.",
)
@click.option("--token-file", type=SECRET_FILE, help=f"A token. Or put it in {TOKEN_VARIABLE}.")
@click.option(
    "--read-token-file",
    type=SECRET_FILE,
    help=f"A token that can only read. Or put it in {_READ_TOKEN_VARIABLE}.",
)
@click.option(
    "--allow-host",
    "hosts",
    multiple=True,
    metavar="NAME",
    callback=_host_names,
    help="A name under which it is reached, besides localhost and addresses. May be repeated.",
)
@click.option(
    "--transcripts",
    "serves_transcripts",
    is_flag=True,
    help="Show transcripts, which hold prompts and results.",
)
@click.option(
    "--max-plan-mb",
    type=click.IntRange(min=1),
    default=ConsoleSettings.max_plan_mb,
    show_default=True,
    help="The largest plan that can be submitted.",
)
@click.option(
    "--max-episodes",
    type=click.IntRange(1, MAX_EPISODES),
    default=MAX_EPISODES,
    help="The most episodes of a run that is submitted or resumed.",
)
@click.option(
    "--max-budget-usd",
    type=FiniteRange(0, 1e9),
    help="A run that is submitted or resumed must have a budget, of at most this.",
)
@nats_options(required=False)
def console_command(
    *,
    store: str,
    address: Address,
    token_file: Path | None,
    read_token_file: Path | None,
    hosts: frozenset[str],
    nats: NatsSettings | None,
    **options: Any,
) -> None:
    """Serve pages and an HTTP API for the runs in a store. With --nats it asks the fleet too."""
    log.as_json = True
    runs = open_store(store)
    settings = ConsoleSettings(
        token=read_token(token_file, TOKEN_VARIABLE),
        read_token=read_token(read_token_file, _READ_TOKEN_VARIABLE),
        hosts=hosts | {address[0].lower()},
        **options,
    )

    async def serve(stop: asyncio.Event) -> None:
        with listen(*address, "--listen") as listener:
            # The address that was bound, since a name can stand for any.
            host, port = listener.getsockname()[:2]
            _require_token_off_loopback(host, settings)
            app = build_app(runs, settings, connector(nats))
            log.info("listening", host=host, port=port)
            log.info("console_ready", store=runs.url)
            say(f"The console is at {_own_url(host, port)}")
            await Server(app).serve_until(stop, listener)
        log.info("console_stopped")

    run_until_stopped(serve)
