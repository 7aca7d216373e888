"""Finds a run by its name in a store.

A store cannot rename, so a submitted run that is played afresh gets the next of the names
NAME, NAME.fresh-2, NAME.fresh-3 and so on. NAME then stands for the newest of them.
"""

import re

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.messages import RUN_NAME
from dfah_storage import keys
from dfah_storage.store import Store


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}.fresh-{number}"


async def _newest_number(store: Store, name: str) -> int:
    pattern = re.compile(rf"{re.escape(name)}\.fresh-([1-9][0-9]{{0,8}})")
    matches = filter(None, map(pattern.fullmatch, await store.folders()))
    return max((int(match[1]) for match in matches), default=1)


async def holds_run(run: Store) -> bool:
    return any(await run.get_each([keys.PLAN, keys.BENCH_PLAN]))


async def newest_name(store: Store, name: str) -> str:
    return _numbered(name, await _newest_number(store, name))


async def fresh_name(store: Store, name: str) -> str:
    """The name under which the run is played again. It is `name` itself, if that is unused."""
    if not RUN_NAME.match(name):
        return name  # Submitting refuses it, and says what a name may hold.
    number = await _newest_number(store, name)
    if number == 1 and not await holds_run(store.child(name)):
        return name
    if not RUN_NAME.match(fresh := _numbered(name, number + 1)):
        raise ConfigurationError(f"{fresh!r} is too long for a run's name; give a shorter --name")
    return fresh
