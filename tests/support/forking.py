"""An agent whose tool starts processes. FORKING names what it does."""

import atexit
import multiprocessing
import os
import signal
import subprocess
import time
from pathlib import Path

from support.scripted import answer, make_agent

FORK = multiprocessing.get_context("fork")


def use_processes():
    with FORK.Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
    for number in (signal.SIGTERM, signal.SIGHUP):
        # At once, so that the signal may well arrive before the child has run a line.
        (child := FORK.Process(target=time.sleep, args=(60,))).start()
        os.kill(child.pid, number)
        child.join()
        assert child.exitcode == -number
    subprocess.run(["echo", "from a subprocess"], check=True)
    atexit.register(print, "from an exit handler")


def leave_a_fork():
    if not (pid := os.fork()):
        Path("fork.started").touch()
        time.sleep(120)
        os._exit(0)
    Path("fork.pid").write_text(f"{pid}\n")
    time.sleep(120)


def print_when_released():
    Path("started").touch()
    while not Path("released").exists():
        time.sleep(0.02)
    print("to a terminal that may have closed", flush=True)


def _play(case, context):
    context.tools.call_sync("lookup")
    return answer(case, context)


agent = make_agent(_play, cases=1, lookup=lambda: globals()[os.environ["FORKING"]]())
