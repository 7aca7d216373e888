"""The workers of this machine, as whoever drives their runs sees them."""

import asyncio
import sys
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, NamedTuple

import msgspec

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.log import log
from dfah_protocol.queue import Queue
from dfah_storage.store import Store
from dfah_worker.agents.served import ServedAgent
from dfah_worker.scoring.scorers import own_references

# Unlike a service, a command gives up on a store that fails.
LOCAL_STORE_RETRY_S = 3.0


class LocalWorkers(NamedTuple):
    queue: Queue
    # Plays episodes until the event is set, and then drains.
    work: Callable[[asyncio.Event], Coroutine[Any, Any, None]]
    # Whether the worker with this id is known to be dead.
    is_gone: Callable[[str], bool]


def run_folders(store: Store, *, is_one_run: bool) -> Callable[[str], Store]:
    """`store` is the folder of one run, or else holds the runs of a study."""
    return (lambda _name: store) if is_one_run else store.child


class ChildConfig(msgspec.Struct, frozen=True):
    # The reference of each agent, and the route that it must turn out to have.
    agents: list[tuple[str, str]]
    path: list[str]
    logs_json: bool
    scorers: list[str]


def child_command(agents: Sequence[ServedAgent], isolation: str) -> list[str] | None:
    """What starts a child of a worker with these agents. None if it is to have no children."""
    if isolation != "process":
        return None
    if waiting := next((served for served in agents if served.agent.span_inbox), None):
        raise ConfigurationError(
            f"{waiting.reference or 'the agent'} runs outside the worker already, and its spans "
            "cannot reach a child process; leave out --isolation process"
        )
    named = [(served.reference, served.route) for served in agents if served.reference]
    if len(named) != len(agents):
        raise ConfigurationError("process isolation needs an agent that is named as module:name")
    config = ChildConfig(named, list(map(str, sys.path)), log.as_json, own_references())
    return [
        sys.executable,
        "-P",
        "-m",
        "dfah._runtime.isolated_child",
        msgspec.json.encode(config).decode(),
    ]
