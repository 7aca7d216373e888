"""Lets a browser trade a token for a session."""

import re
import time
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from dfah._console import access
from dfah._console.bodies import read_body
from dfah._console.context import console_of

_LARGEST_FORM_BYTES = 64 * 1024
# A browser reads `//host` and `/\host` as another site, and drops tabs and line ends.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


async def _sign_in(request: Request) -> Response:
    if request.method != "POST":
        return RedirectResponse("/", 303) if request.state.access else access.sign_in_page("/")
    body = await read_body(request, _LARGEST_FORM_BYTES, "the form is too large")
    form = dict(parse_qsl(body.decode("latin-1")))
    destination = given if _OWN_PATH.fullmatch(given := form.get("destination", "")) else "/"
    token = access.known_token(console_of(request).settings, form.get("token", ""))
    if token is None:
        return access.sign_in_page(destination, has_failed=True)
    response = RedirectResponse(destination, 303)
    response.set_cookie(
        access.cookie_name(request),
        access.session_for(token, int(time.time()) + access.SESSION_S),
        max_age=access.SESSION_S,
        httponly=True,
        # With "strict", a link from a chat or a CI job would ask for the token again.
        samesite="lax",
        # TLS ends at a proxy, so only the browser knows of it.
        secure=request.headers.get("origin", "").startswith("https://"),
    )
    return response


async def _sign_out(request: Request) -> Response:
    response = RedirectResponse("/", 303)
    response.delete_cookie(access.cookie_name(request))
    return response


ROUTES = [
    Route(access.SIGN_IN, _sign_in, methods=["GET", "POST"]),
    Route(access.SIGN_OUT, _sign_out, methods=["POST"]),
]
