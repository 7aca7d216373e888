"""The console's pages."""

from html import escape

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute

ROUTES: list[BaseRoute] = []


def error_page(request: Request, status: int, message: str) -> Response:
    return HTMLResponse(f"<!doctype html><title>{status}</title><p>{escape(message)}", status)
