"""The settings of the last `dfah run` on a folder, so that `dfah resume` can repeat it."""

import os

import msgspec

from dfah_protocol.options import RunOptions
from dfah_storage import keys
from dfah_storage.store import Store

_FORMAT = 1


class LastCommand(msgspec.Struct, frozen=True):
    format: int
    # Agents and files in the spec are named relative to this.
    working_directory: str
    spec: RunOptions


async def remember_command(run: Store, spec: RunOptions) -> None:
    command = msgspec.json.encode(LastCommand(_FORMAT, os.getcwd(), spec))
    if await run.get(keys.LAST_COMMAND) != command:
        await run.delete(keys.LAST_COMMAND)
        await run.create(keys.LAST_COMMAND, command)


async def recall_command(run: Store) -> LastCommand | None:
    try:
        command = msgspec.json.decode(await run.get(keys.LAST_COMMAND) or b"", type=LastCommand)
    except ValueError:
        return None
    is_usable = command.format == _FORMAT and os.path.isdir(command.working_directory)
    return command if is_usable else None
