"""What every route of the console is given."""

import asyncio
from dataclasses import dataclass

from starlette.requests import Request

from dfah._console.catalog import RunCatalog
from dfah._console.settings import ConsoleSettings
from dfah._operating.interface import Operator
from dfah_coordinator.runs.service import Connect, RunService


@dataclass(frozen=True)
class Console:
    settings: ConsoleSettings
    catalog: RunCatalog
    service: RunService
    operator: Operator
    # Held by a request that needs much memory.
    large_requests: asyncio.Semaphore
    # Reaches the fleet's broker. None without --nats.
    connect: Connect | None = None


def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console
