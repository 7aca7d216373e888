"""Turns an error into an answer: JSON under /api, and a page elsewhere."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from dfah._console.pages import error_page
from dfah_coordinator.evidence.reading import NoRunError
from dfah_coordinator.shadow.stalls import frames_of
from dfah_protocol.errors import ConfigurationError, DFAHError, QueueError, StoreError
from dfah_protocol.log import log
from dfah_protocol.redaction import mask
from dfah_storage.run_folder import RunGoneError

# The first that fits counts.
_STATUSES: tuple[tuple[type[Exception], int], ...] = (
    (NoRunError, 404),
    (RunGoneError, 404),
    (StoreError, 503),
    (QueueError, 503),
    (ConfigurationError, 400),
    (DFAHError, 409),
)


async def answer_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, DFAHError):
        status = next(code for kind, code in _STATUSES if isinstance(error, kind))
        message = mask(str(error))
    else:
        log.error(
            "request_failed",
            path=request.url.path,
            error=type(error).__name__,
            exception=frames_of(error),
        )
        status, message = 500, "the console failed; see its log"
    if request.url.path.startswith("/api/"):
        return JSONResponse({"message": message}, status)
    return error_page(request, status, message)
