"""Runs the real command, and waits for conditions instead of sleeping."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
DATA = TESTS / "data"
REPOSITORY = TESTS.parent
DFAH = [sys.executable, "-m", "dfah"]
STARTUP = TESTS / "support" / "startup"
# The first line of a script that is started without our PYTHONPATH.
RUN_STARTUP = f"import runpy; runpy.run_path({str(STARTUP / 'sitecustomize.py')!r})\n"


def shared(relative):
    """Data that others published, which cannot be copied here. Without it the test is skipped."""
    path = REPOSITORY.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not here")
    return path


def environment(extra=None):
    paths = [str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {name: str(value) for name, value in (extra or {}).items()}
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **settings}


def dfah(*arguments, cwd=None, env=None, expect=0, timeout=120, **options):
    """Run `dfah` to its end. `expect=None` accepts any exit code."""
    done = subprocess.run(
        [*DFAH, *map(str, arguments)],
        cwd=cwd,
        env=environment(env),
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    assert expect in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def dfah_json(*arguments, **options):
    return json.loads(dfah(*arguments, "--json", **options).stdout)


def start_dfah(*arguments, log, cwd=None, env=None):
    """Start `dfah`, with its stdout and stderr in the file `log`."""
    with open(log, "ab") as output:
        return subprocess.Popen(
            [*DFAH, *map(str, arguments)],
            cwd=cwd,
            env=environment(env),
            stdout=output,
            stderr=output,
        )


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return bool(state.stdout.strip()) and not state.stdout.strip().startswith("Z")


def eventually(condition, what="the condition", timeout=90):
    """Return the first true value of `condition`. The timeout only catches a hang."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def link_node_packages(folder):
    """Let Node programs in the folder import what scripts/install-node-packages.sh installed."""
    beside_path = (Path(each).parent for each in os.get_exec_path())
    for tools in (REPOSITORY / ".tools", *beside_path):
        if (tools / "node/installed").exists():
            return (folder / "node_modules").symlink_to(tools / "node/node_modules")
    return pytest.skip("the Node packages are not installed; run make tools")
