"""The options that say where the broker is, and how to get in."""

import os
import time
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from dfah.cli._numbers import FiniteRange
from dfah_protocol.queue.settings import NatsSettings

_Command = Callable[..., Any]
_FILE = {"type": click.Path(path_type=Path, readable=False), "metavar": "FILE"}
# No flag takes a secret, since anyone can read a command line.
_ACCESS: dict[str, dict[str, Any]] = {
    "token_file": {**_FILE, "help": "A token. Or put it in DFAH_NATS_TOKEN."},
    "user": {"metavar": "NAME", "help": "A user's name."},
    "password_file": {**_FILE, "help": "The user's password. Or put it in DFAH_NATS_PASSWORD."},
    "creds": {**_FILE, "help": "A .creds file."},
    "ca": {**_FILE, "help": "Require TLS, and trust these authorities."},
    "cert": {**_FILE, "help": "A client certificate."},
    "key": {**_FILE, "help": "The client certificate's key."},
    "domain": {"metavar": "NAME", "help": "The JetStream domain, if it is another server's."},
    "wait_s": {
        "type": FiniteRange(0, 86_400),
        "default": 0,
        "help": "How long to wait for a NATS that is not up yet.",
    },
}
_STREAM: dict[str, dict[str, Any]] = {
    "replicas": {
        "type": click.IntRange(1, 5),
        "default": NatsSettings.replicas,
        "help": "Copies of the ticket stream in a cluster.",
    },
    "ack_wait_s": {
        "type": FiniteRange(0.1, 3600),
        "default": NatsSettings.ack_wait_s,
        "help": "When a ticket that a worker took but never claimed goes to another.",
    },
}


def nats_options(*, required: bool = True, stream: bool = False) -> Callable[[_Command], _Command]:
    """Gives the command `nats`: NatsSettings, or None if it is optional and was left out.

    `stream` is for a command that creates the ticket stream.
    """
    fields = _ACCESS | _STREAM if stream else _ACCESS

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def with_settings(*, nats: str | None, **options: Any) -> Any:
            servers = tuple((nats or "").replace(",", " ").split())
            if required and not servers:
                raise click.UsageError("--nats needs a URL, such as nats://127.0.0.1:4222")
            given = {name: options.pop(f"nats_{name}") for name in fields}
            settings = NatsSettings(
                servers,
                token=os.environ.get("DFAH_NATS_TOKEN"),
                password=os.environ.get("DFAH_NATS_PASSWORD"),
                awaited_until=time.monotonic() + given.pop("wait_s"),
                **given,
            )
            return command(nats=settings if servers else None, **options)

        for name, details in reversed(fields.items()):
            _option(f"nats_{name}", **details)(with_settings)
        servers = _option("nats", required=required, metavar="URL[,URL]", help="The NATS servers.")
        return servers(with_settings)

    return decorate


def _option(name: str, **details: Any) -> Callable[[_Command], _Command]:
    flag, variable = f"--{name.replace('_', '-')}", f"DFAH_{name.upper()}"
    return click.option(flag, envvar=variable, show_envvar=True, show_default=True, **details)
