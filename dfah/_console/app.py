"""Puts the console's routes together."""

import asyncio
from functools import partial

from prometheus_client import CollectorRegistry
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware

from dfah._console import api, pages, sign_in
from dfah._console.access import Guard
from dfah._console.admission import admit
from dfah._console.catalog import RunCatalog
from dfah._console.context import Console
from dfah._console.errors import answer_error
from dfah._console.settings import ConsoleSettings
from dfah._operating.store import StoreOperator
from dfah._serving.monitoring import Monitor
from dfah_coordinator.runs.service import Connect, RunService
from dfah_coordinator.runs.status import Detail
from dfah_protocol.errors import DFAHError
from dfah_storage.store import Store

# Reports and plans that are held in memory at once.
_LARGE_REQUESTS = 4


def build_app(store: Store, settings: ConsoleSettings, connect: Connect | None = None) -> Starlette:
    service = RunService(connect)
    monitor = Monitor("console", store, CollectorRegistry())
    app = Starlette(
        routes=[*monitor.routes(), *sign_in.ROUTES, *api.ROUTES, *pages.ROUTES],
        middleware=[Middleware(Guard, settings)],
        exception_handlers=dict.fromkeys((HTTPException, DFAHError, Exception), answer_error),
    )
    app.state.console = Console(
        settings=settings,
        catalog=RunCatalog(store, service),
        service=service,
        operator=StoreOperator(
            store, service, admit=partial(admit, settings), detail=Detail.FAILURES
        ),
        large_requests=asyncio.Semaphore(_LARGE_REQUESTS),
        connect=connect,
    )
    return app
