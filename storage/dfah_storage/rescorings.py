"""Keeps a run's later scorings, numbered in order. None is ever replaced."""

import msgspec

from dfah_protocol.errors import ArtifactError
from dfah_protocol.formats.base import json_line, require_format
from dfah_protocol.formats.rescoring import RESCORING_FORMAT, Rescoring
from dfah_storage import keys
from dfah_storage.store import Store


async def _keys(run: Store) -> list[str]:
    return sorted(filter(keys.is_run_key, await run.keys(keys.RESCORINGS)))


async def read_rescorings(run: Store) -> dict[str, Rescoring]:
    """By key, oldest first."""
    names, found = await _keys(run), {}
    for key, stored in zip(names, await run.get_each(names), strict=True):
        try:
            require_format(f"{run.url}/{key}", stored or b"", RESCORING_FORMAT)
            found[key] = msgspec.json.decode(stored or b"", type=Rescoring)
        except ValueError:
            raise ArtifactError(
                f"{run.url}/{key} is damaged; delete it, which leaves the evidence whole"
            ) from None
    return found


async def add_rescoring(run: Store, rescoring: Rescoring) -> str:
    numbers = (key.rpartition("/")[2].removesuffix(".json") for key in await _keys(run))
    number = max(map(int, numbers), default=0) + 1
    while not await run.create(keys.rescoring(number), json_line(rescoring)):
        number += 1
    return keys.rescoring(number)
