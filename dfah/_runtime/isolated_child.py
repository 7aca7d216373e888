"""One child process of `--isolation process`."""

import sys

import msgspec

from dfah._loading.agents import serve_agent
from dfah._loading.scorers import load_scorers
from dfah._loops import run_blocking
from dfah._runtime.workers import ChildConfig
from dfah_protocol.errors import ConfigurationError, DFAHError
from dfah_protocol.log import log
from dfah_worker.agents.served import ServedAgent, started
from dfah_worker.execution.children import serve_parent, tie_to_parent
from dfah_worker.execution.episodes import InProcessRunner
from dfah_worker.execution.watchdog import Watchdog


def _load(reference: str, route: str) -> ServedAgent:
    served = serve_agent(reference)
    if served.route != route:
        raise ConfigurationError(
            f"{reference} now gives another manifest than the worker loaded; make it the same "
            "on every import, or restart the worker if its code has changed"
        )
    return served


async def _serve(descriptor: int, agents: list[ServedAgent]) -> None:
    watchdog = Watchdog(may_exit=False)
    async with started(agents):
        with watchdog.watching():
            await serve_parent(descriptor, agents, InProcessRunner(stalls=watchdog))


def main() -> None:
    encoded, descriptor, lifeline = sys.argv[1:]
    tie_to_parent(int(lifeline))
    config = msgspec.json.decode(encoded, type=ChildConfig)
    sys.path[:], log.as_json = config.path, config.logs_json
    try:
        agents = [_load(reference, route) for reference, route in config.agents]
        load_scorers(config.scorers)
    except DFAHError as error:
        log.error("child_failed", cause=str(error))
        sys.exit(2)
    run_blocking(_serve(int(descriptor), agents))


if __name__ == "__main__":
    main()
