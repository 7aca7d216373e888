"""Who may do what. One guard stands before every route, so a new route is never open by mistake."""

import hmac
import re
import time
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dfah._console.errors import is_for_api, problem
from dfah._console.settings import ConsoleSettings
from dfah._operating.problems import TOKEN_VARIABLE
from dfah._pages.templating import render

SIGN_IN, SIGN_OUT = "/sign-in", "/sign-out"
SESSION_S = 24 * 3600
_PROBES = ("/healthz", "/readyz")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::([0-9]{1,5}))?")
_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_HEADERS = {
    "Cache-Control": "no-store",
    # Each page has the rest of its policy in itself, since it may be saved as a file.
    "Content-Security-Policy": "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Access(NamedTuple):
    """What a request may do. Routes find it in `request.state.access`."""

    may_change: bool
    # Whether it came with a browser's session, which can be ended.
    is_signed_in: bool = False


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def known_token(settings: ConsoleSettings, given: str) -> str | None:
    tokens = filter(None, (settings.token, settings.read_token))
    return next((token for token in tokens if _same(given.strip(), token)), None)


def session_for(token: str, ends_at: int) -> str:
    """It holds no state and not the token, so any replica takes it, until the token changes."""
    proof = hmac.new(token.encode(), f"dfah session {ends_at}".encode(), "sha256")
    return f"{ends_at}.{proof.hexdigest()}"


def cookie_name(request: Request) -> str:
    """A browser shares its cookies among the ports of a host."""
    host = _HOST.fullmatch(request.headers.get("host", "").lower())
    return f"dfah_session_{host[3]}" if host and host[3] else "dfah_session"


def _token_of_session(settings: ConsoleSettings, session: str) -> str | None:
    ends_at = session.partition(".")[0]
    if not re.fullmatch(r"[0-9]{1,12}", ends_at) or int(ends_at) < time.time():
        return None
    tokens = filter(None, (settings.token, settings.read_token))
    return next((each for each in tokens if _same(session, session_for(each, int(ends_at)))), None)


def _access_of(settings: ConsoleSettings, request: Request) -> Access | None:
    if not settings.needs_token:
        return Access(may_change=True)
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (token := known_token(settings, given)):
        return Access(token == settings.token)
    if token := _token_of_session(settings, request.cookies.get(cookie_name(request), "")):
        return Access(token == settings.token, is_signed_in=True)
    return None


def _is_own_host(settings: ConsoleSettings, header: str) -> bool:
    """Another site can point its own name at this address. It cannot do that with an address."""
    if (host := _HOST.fullmatch(header.lower())) is None:
        return False
    name = host[1] or host[2]
    with suppress(ValueError):
        return bool(ip_address(name))
    return name == "localhost" or name in settings.hosts


def _is_cross_site(request: Request) -> bool:
    """A browser sends one of these headers with every POST, and no page can set them."""
    headers = request.headers
    if (site := headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != headers["host"].lower()


def sign_in_page(destination: str, *, has_failed: bool = False) -> Response:
    page = render("sign_in.html", action=SIGN_IN, destination=destination, has_failed=has_failed)
    return Response(page, 401, _CHALLENGE, "text/html")


def _refuse(request: Request, status: int, error: str, message: str) -> Response:
    headers = _CHALLENGE if status == 401 else None
    if is_for_api(request):
        return problem(status, error, message, headers)
    return PlainTextResponse(f"{message}\n", status, headers)


def _ask_for_token(request: Request) -> Response:
    if not is_for_api(request) and "text/html" in request.headers.get("accept", ""):
        path, query = request.scope["raw_path"], request.scope["query_string"]
        return sign_in_page((path + b"?" + query if query else path).decode("latin-1"))
    if "authorization" in request.headers:
        return _refuse(request, 401, "unauthorized", "this console does not know that token")
    message = f"this console needs a token: set {TOKEN_VARIABLE}, or send it as a bearer token"
    return _refuse(request, 401, "unauthorized", message)


class Guard:
    def __init__(self, app: ASGIApp, settings: ConsoleSettings) -> None:
        self._app = app
        self._settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = None if scope["path"] in _PROBES else self._refusal(Request(scope))
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host, is_change = request.headers.get("host", ""), request.method not in ("GET", "HEAD")
        if not _is_own_host(self._settings, host):
            message = f"this console is not {host[:100]!r}; if it is, start it with --allow-host"
            return _refuse(request, 403, "foreign_host", message)
        if is_change and _is_cross_site(request):
            return _refuse(request, 403, "cross_site", "a page of another site may change nothing")
        access = request.state.access = _access_of(self._settings, request)
        if request.scope["path"] in (SIGN_IN, SIGN_OUT):
            return None
        if access is None:
            return _ask_for_token(request)
        if is_change and not access.may_change:
            return _refuse(request, 403, "read_only", "this token can only read; use the other one")
        return None
