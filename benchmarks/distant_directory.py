"""The `dfah` command, with each call to a directory store DELAY_S late. A batch is one call."""

import os
import runpy
import time

from dfah_storage.directory import DirectoryStore

_in_thread = DirectoryStore._in_thread


async def _late(self, work, *arguments):
    def wait_and_work():
        # In its thread, as on a network file system.
        time.sleep(float(os.environ["DELAY_S"]))
        return work(*arguments)

    return await _in_thread(self, wait_and_work)


if __name__ == "__main__":
    DirectoryStore._in_thread = _late
    runpy.run_module("dfah", run_name="__main__")
