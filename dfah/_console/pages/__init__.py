"""The console's pages."""

from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from dfah._console.pages import case, comparison, run, runs, streams, studies, suites, workers
from dfah._console.pages.site import page

ROUTES: list[BaseRoute] = [
    Route("/", runs.runs_page),
    Route("/runs", runs.runs_page),
    Route("/runs/{name}", run.run_page),
    Route("/runs/{name}/progress", run.progress_page),
    Route("/runs/{name}/case", case.case_page),
    Route("/suites", suites.suites_page),
    Route("/suite", suites.suite_page),
    Route("/compare", comparison.comparison_page),
    Route("/studies", studies.studies_page),
    Route("/studies/{name}", studies.study_page),
    Route("/streams", streams.streams_page),
    Route("/streams/{name}", streams.stream_page),
    Route("/workers", workers.workers_page),
]


def error_page(request: Request, status: int, message: str) -> Response:
    return page(
        request,
        "error.html",
        status,
        code=status,
        phrase=HTTPStatus(status).phrase,
        message=message,
    )
