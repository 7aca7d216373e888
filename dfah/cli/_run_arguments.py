"""How every command is told a run: by its folder or URL, or by its name in a store."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from dfah._loops import run_blocking
from dfah.cli._options import stacked
from dfah.cli._output import printable, warn
from dfah_coordinator.evidence.named_runs import holds_run, newest_name
from dfah_protocol.errors import DFAHError
from dfah_protocol.messages import RUN_NAME
from dfah_storage.locations import open_store, split_run

LOCAL_STORE = ".dfah/runs"
_STORE = "dfah.store"


def _remember_store(context: click.Context, _option: click.Parameter, store: str | None) -> None:
    context.meta[_STORE] = store


def given_store() -> str | None:
    store: str | None = click.get_current_context().meta[_STORE]
    return store


async def _in_store(run: str, store: str | None, *, store_first: bool, newest: bool) -> str | None:
    """None if the word is better taken as a path."""
    is_here = os.path.isfile(run) or await holds_run(open_store(run))
    if is_here and not store_first:
        return None
    runs = open_store(store or LOCAL_STORE)
    name = await newest_name(runs, run) if newest else run
    named = runs.child(name)
    if not await holds_run(named) and (store is None or os.path.exists(run)):
        return None
    if name != run:
        click.echo(printable(f"{run} was played afresh, so this is {named.url}"), err=True)
    return named.url


async def _warn_if_played_afresh(run: str) -> None:
    """A script that names the first run by its URL would get that run's verdict for ever."""
    # Whoever may read a run need not be allowed to list its store.
    with suppress(DFAHError, OSError):
        store, name = split_run(run)
        if (newest := await newest_name(store, name)) != name:
            warn(f"{run} has been played afresh since, as {store.child(newest).url}")


def locate_run(run: str, store: str | None, *, newest: bool = True) -> str:
    if RUN_NAME.match(run):
        # A store that was typed goes before a folder that happens to have the run's name.
        source = click.get_current_context().get_parameter_source("store")
        is_typed = source is ParameterSource.COMMANDLINE
        if location := run_blocking(_in_store(run, store, store_first=is_typed, newest=newest)):
            return location
    if newest:
        run_blocking(_warn_if_played_afresh(run))
    return run


def _locate(context: click.Context, _argument: click.Parameter, run: str, *, newest: bool) -> str:
    return (
        run if context.resilient_parsing else locate_run(run, context.meta[_STORE], newest=newest)
    )


def run_arguments(*, newest: bool = True, **metavars: str) -> Callable[[Any], Any]:
    """Arguments that name runs, and --store. The command gets their locations, and no `store`.

    There is one, RUN, unless `metavars` gives others. Without `newest`, a name never stands for a
    run that was played afresh under it.
    """
    locate = partial(_locate, newest=newest)
    return stacked(
        *(
            click.argument(name, metavar=metavar, callback=locate)
            for name, metavar in (metavars or {"run": "RUN"}).items()
        ),
        click.option(
            "--store",
            envvar="DFAH_STORE",
            show_envvar=True,
            metavar="DIR|URL",
            help=f"Lets a run be given by its name in this store.  [default: {LOCAL_STORE}]",
            is_eager=True,
            expose_value=False,
            callback=_remember_store,
        ),
    )
