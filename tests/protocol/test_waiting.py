"""Task groups."""

import pytest

from dfah_protocol.errors import StoreError
from dfah_protocol.waiting import task_group


async def test_a_task_group_raises_its_first_failure_and_tells_of_the_others():
    async def fail(error):
        raise error

    with pytest.raises(StoreError, match="first") as raised:
        async with task_group() as tasks:
            for error in (StoreError("first"), StoreError("first"), KeyError("a bug")):
                tasks.start_soon(fail, error)

    (note,) = raised.value.__notes__
    assert "Traceback" in note and "KeyError: 'a bug'" in note
