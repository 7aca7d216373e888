"""Turns an error into an answer: JSON under /api, and a page elsewhere."""

from collections.abc import Mapping

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from dfah._console.pages import error_page
from dfah._operating.problems import Problem, kind_of
from dfah_coordinator.shadow.stalls import frames_of
from dfah_protocol.errors import DFAHError
from dfah_protocol.log import log
from dfah_protocol.redaction import mask

_CODES = {404: "no_route", 405: "no_route", 413: "too_large"}


def is_for_api(request: Request) -> bool:
    return f"{request.scope['path']}/".startswith("/api/")


def problem(status: int, error: str, text: str, headers: Mapping[str, str] | None) -> Response:
    # A file's name need not be UTF-8.
    body = msgspec.json.encode(Problem(error, text.encode(errors="replace").decode()))
    return Response(body, status, headers, "application/json")


async def answer_error(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
        code = _CODES.get(status, "invalid")
    elif isinstance(error, DFAHError):
        (code, status, _), message = kind_of(error), mask(str(error))
    else:
        path, kind = request.scope["path"], type(error).__name__
        log.error("request_failed", path=path, error=kind, exception=frames_of(error))
        code, status, message = "failed", 500, "the console failed; see its log"
    if is_for_api(request):
        return problem(status, code, message, headers)
    return error_page(request, status, message)
