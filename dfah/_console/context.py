"""What every route of the console is given."""

from dataclasses import dataclass

from starlette.requests import Request

from dfah._console.catalog import RunCatalog
from dfah._console.settings import ConsoleSettings
from dfah_coordinator.runs.service import Connect, RunService


@dataclass(frozen=True)
class Console:
    settings: ConsoleSettings
    catalog: RunCatalog
    service: RunService
    # Reaches the fleet's broker. None without --nats.
    connect: Connect | None = None


def console_of(request: Request) -> Console:
    console: Console = request.app.state.console
    return console
