"""The options that say where the broker is."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from dfah_protocol.queue.connection import NatsSettings

_Command = Callable[..., Any]


def nats_options(*, required: bool = True) -> Callable[[_Command], _Command]:
    """Gives the command `nats`: NatsSettings, or None if it is optional and was left out."""

    def decorate(command: _Command) -> _Command:
        @click.option(
            "--nats",
            envvar="DFAH_NATS",
            show_envvar=True,
            required=required,
            metavar="URL[,URL]",
            help="The NATS servers.",
        )
        @wraps(command)
        def with_settings(*, nats: str | None, **options: Any) -> Any:
            servers = tuple(url.strip() for url in (nats or "").split(",") if url.strip())
            if required and not servers:
                raise click.UsageError("--nats needs a URL, such as nats://127.0.0.1:4222")
            return command(nats=NatsSettings(servers) if servers else None, **options)

        return with_settings

    return decorate
