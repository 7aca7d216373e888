"""One child process of `--isolation process`."""

import sys

import msgspec

from dfah._runtime.loading import load_agent
from dfah._runtime.loops import run_blocking
from dfah._runtime.scorers import load_scorers
from dfah._runtime.workers import ChildOrders, runner_in_process
from dfah_protocol.errors import ConfigurationError, DFAHError
from dfah_protocol.log import log
from dfah_protocol.records.manifest import route_of
from dfah_worker.children import serve_parent, tie_to_parent
from dfah_worker.jobs import ServedAgent
from dfah_worker.watchdog import Watchdog


def _load(reference: str, route: str) -> ServedAgent:
    served = ServedAgent.of(load_agent(reference))
    if route_of(served.agent.manifest) != route:
        raise ConfigurationError(
            f"{reference} now gives another manifest than the worker loaded; make it the same "
            "on every import, or restart the worker if its code has changed"
        )
    return served


async def _serve(descriptor: int, agents: list[ServedAgent]) -> None:
    watchdog = Watchdog(may_exit=False)
    with watchdog.watching():
        await serve_parent(descriptor, agents, runner_in_process(watchdog))


def main() -> None:
    encoded, descriptor, lifeline = sys.argv[1:]
    tie_to_parent(int(lifeline))
    orders = msgspec.json.decode(encoded, type=ChildOrders)
    sys.path[:], log.as_json = orders.path, orders.logs_json
    try:
        agents = [_load(reference, route) for reference, route in orders.agents]
        load_scorers(orders.scorers)
    except DFAHError as error:
        log.error("child_failed", cause=str(error))
        sys.exit(2)
    run_blocking(_serve(int(descriptor), agents))


if __name__ == "__main__":
    main()
