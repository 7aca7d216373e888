"""Puts the console's routes together."""

from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.exceptions import HTTPException

from dfah._console import pages
from dfah._console.catalog import RunCatalog
from dfah._console.context import Console
from dfah._console.errors import answer_error
from dfah._console.settings import ConsoleSettings
from dfah._serving.monitoring import Monitor
from dfah_coordinator.runs.service import Connect, RunService
from dfah_protocol.errors import DFAHError
from dfah_storage.store import Store


def build_app(store: Store, settings: ConsoleSettings, connect: Connect | None = None) -> Starlette:
    service = RunService(connect)
    monitor = Monitor("console", store, CollectorRegistry())
    app = Starlette(
        routes=[*monitor.routes(), *pages.ROUTES],
        exception_handlers=dict.fromkeys((HTTPException, DFAHError, Exception), answer_error),
    )
    app.state.console = Console(settings, RunCatalog(store, service), service, connect)
    return app
