"""The log of paid calls, and a crash on demand."""

import os
import signal
import time
from pathlib import Path


def pay(*words):
    log = Path(os.environ["CALL_LOG"])
    with log.open("a") as file:
        print(*words, file=file)
    if len(log.read_text().splitlines()) == int(os.environ.get("DIE_AT_CALL", 0)):
        time.sleep(1)  # Earlier results reach the store meanwhile.
        os.kill(os.getpid(), signal.SIGKILL)
