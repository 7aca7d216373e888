"""Whether a command works on a store, or through a console."""

from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from dfah._loops import run_blocking
from dfah._operating.interface import Operator
from dfah._operating.problems import TOKEN_VARIABLE
from dfah._operating.store import StoreOperator
from dfah._serving.secret_files import read_token
from dfah.cli._nats_options import nats_options
from dfah.cli._options import SECRET_FILE, stacked
from dfah.cli._output import printable
from dfah.cli._run_arguments import LOCAL_STORE, locate_run
from dfah_coordinator.runs.service import Connect, RunService
from dfah_protocol.queue.settings import NatsSettings
from dfah_storage.locations import open_store, split_run

_Command = Callable[..., Any]


def connector(nats: NatsSettings | None) -> Connect | None:
    if nats is None:
        return None
    from dfah_protocol.queue.jetstream import open_jetstream  # Slow to import.

    return partial(open_jetstream, nats)


def words_for(operator: Operator, run: str) -> list[str]:
    """How another command names this run."""
    return [run] if isinstance(operator, StoreOperator) else ["--server", operator.url, run]


def _source_of(name: str) -> ParameterSource | None:
    return click.get_current_context().get_parameter_source(name)


def _is_typed(name: str) -> bool:
    return _source_of(name) is ParameterSource.COMMANDLINE


def _uses_server(server: str | None, store: str | None, run: str) -> bool:
    """What was typed goes before the environment. A guess could spend another fleet's money."""
    if not server:
        if run.startswith(("http://", "https://")):
            raise click.UsageError("RUN is a page of a console; give that console as --server")
        return False
    if _is_typed("server") != _is_typed("store"):
        return _is_typed("server")
    if "/" in run and not _is_typed("server"):
        return run.startswith(("http://", "https://"))
    if store:
        raise click.UsageError("give --server (DFAH_SERVER) or --store (DFAH_STORE), not both")
    return True


def _through_server(server: str, token_file: Path | None, options: dict[str, Any]) -> Operator:
    from dfah._operating.server import ServerOperator  # aiohttp is slow to import.

    if _is_typed("nats"):
        raise click.UsageError("--nats does not go with --server, which reaches the fleet itself")
    operator = ServerOperator(server, read_token(token_file, TOKEN_VARIABLE))
    if (given := options.get("run")) is not None:
        run = options["run"] = run_blocking(operator.locate(given))
        if f"/{given}.fresh-" in run:
            click.echo(printable(f"{given} was played afresh, so this is {run}"), err=True)
    return operator


def target_options(
    *, nats: bool = True, needs_fleet: bool = False, default_store: str | None = None
) -> Callable[[_Command], Any]:
    """Gives the command an `operator`. If it has the argument `run`, that becomes an address.

    With `needs_fleet`, a store and a broker must be named unless a server is.
    """

    def decorate(command: _Command) -> Any:
        @wraps(command)
        def with_operator(
            *,
            store: str | None,
            server: str | None,
            token_file: Path | None,
            nats: NatsSettings | None = None,
            **options: Any,
        ) -> Any:
            if _source_of("store") is ParameterSource.DEFAULT:
                store = None
            if _uses_server(server, store, options.get("run", "")):
                operator = _through_server(server or "", token_file, options)
                return command(operator=operator, **options)
            for flag, value in (("--store", store), ("--nats", nats)):
                if needs_fleet and not value:
                    raise click.UsageError(f"Missing option '{flag}'. Or give --server.")
            if "run" in options:
                options["run"] = locate_run(options["run"], store)
                runs = split_run(options["run"])[0]
            else:
                runs = open_store(store or LOCAL_STORE)
            return command(operator=StoreOperator(runs, RunService(connector(nats))), **options)

        default = "" if needs_fleet else f"  [default: {LOCAL_STORE}]"
        return stacked(
            _option(
                "--store",
                "DFAH_STORE",
                "DIR|URL",
                f"Where runs are kept.{default}",
                default=default_store,
            ),
            _option("--server", "DFAH_SERVER", "URL", "A console, instead of a store and NATS."),
            _option(
                "--token-file",
                f"{TOKEN_VARIABLE}_FILE",
                "FILE",
                f"The console's token. Or put it in {TOKEN_VARIABLE}.",
                type=SECRET_FILE,
            ),
            *([nats_options(required=False)] if nats else []),
        )(with_operator)

    return decorate


def _option(flag: str, variable: str, metavar: str, text: str, **details: Any) -> Any:
    return click.option(
        flag, envvar=variable, show_envvar=True, metavar=metavar, help=text, **details
    )
