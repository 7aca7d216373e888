"""One journal, read by several tasks."""

import asyncio

from dfah_protocol.formats.journal import Cancel, Halt
from dfah_storage.journal import Journal
from dfah_storage.memory import MemoryStore


async def test_tasks_that_catch_up_at_once_see_no_tampering():
    run = MemoryStore()
    writer, reader = Journal(run), Journal(run)
    for number in range(20):
        await writer.append(Halt(str(number)), number)

    await asyncio.gather(reader.catch_up(), reader.catch_up(), reader.append(Cancel(), 0))

    assert reader.records == writer.records and reader.head == writer.head
