"""Builds the agent of a deployed service from its file."""

import os
import re
from collections.abc import Iterator
from urllib.parse import parse_qsl, quote, urlsplit

from msgspec.structs import replace

from dfah._files import Document
from dfah._files.shapes import Where
from dfah._loading.shared_keys import secret_in, suite_of
from dfah_protocol.addresses import HEADER_NAME
from dfah_protocol.redaction import remember_secret
from dfah_worker.agents.service.agent import ServiceAgent
from dfah_worker.agents.service.replies import LOCATIONS, check_location
from dfah_worker.agents.service.requests import CONTROL_CHARACTER, GROUPS, OWN_NAMES
from dfah_worker.agents.service.settings import ServiceSettings
from dfah_worker.templates import VARIABLE, filled_text, names_in

_OUR_HEADERS = ("traceparent", "baggage", "content-length", "transfer-encoding")
_CREDENTIAL = re.compile(r"authorization|cookie|(key|token|secret|password)$|^(code|sig)$", re.I)


def agent_from(document: Document, *, to_run: bool) -> ServiceAgent:
    settings = document.fit(ServiceSettings)
    _check_headers(document, settings)
    for key in LOCATIONS:
        try:
            check_location(getattr(settings, key) or "@")
        except ValueError as error:
            raise document.error((key,), str(error)) from None
    named = dict(_variables(document, settings))
    settings = replace(settings, version=_version(document, str(settings.version)))
    variables, client = {}, None
    if to_run:
        from dfah_worker.agents.service.client import ServiceClient

        variables = {name: secret_in(document, where, name) for name, where in named.items()}
        for value in variables.values():  # An error may show the URL.
            remember_secret(quote(value, safe=""))
        client = ServiceClient(settings.url.strip())
    try:
        return ServiceAgent(settings, variables, suite_of(document, settings), client)
    except ValueError as error:
        raise document.error((), str(error).removeprefix("Manifest: ")) from None


def _check_headers(document: Document, settings: ServiceSettings) -> None:
    for name, text in settings.headers.items():
        if not HEADER_NAME.fullmatch(name) or CONTROL_CHARACTER.search(text):
            raise document.error(("headers", name), "a header is one word, and one line of text")
        if not text.isascii():
            cause = "a header is ASCII; look for a no-break space or a curly quote"
            raise document.error(("headers", name), cause)
        if name.lower() in _OUR_HEADERS:
            raise document.error(("headers", name), "dfah sends this header itself; remove it")
    # A hash of them is stored, and the file is usually under version control.
    given: list[tuple[Where, str, str]] = [
        *((("headers", name), name, text) for name, text in settings.headers.items()),
        *((("url",), *pair) for pair in parse_qsl(urlsplit(settings.url).query)),
    ]
    for where, name, text in given:
        if _CREDENTIAL.search(name) and not any(names_in(text)):
            raise document.error(where, f"take {name} from a variable, such as ${{SERVICE_TOKEN}}")


def _variables(document: Document, settings: ServiceSettings) -> Iterator[tuple[str, Where]]:
    """The environment's variables that the templates name. It refuses any unknown placeholder."""
    has_input = False
    for key in ("url", "headers", "request"):
        for name in names_in(getattr(settings, key)):
            group, dot, rest = name.partition(".")
            has_input |= group in ("input", "messages")
            if VARIABLE.fullmatch(name):
                yield name, (key,)
            elif not (group in GROUPS and rest if dot else name in OWN_NAMES):
                known = ", ".join([*OWN_NAMES, *(f"{each}.KEY" for each in GROUPS)])
                raise document.error(
                    (key,), f"${{{name:.40}}} is unknown; use {known}, or a variable in capitals"
                )
    if not has_input:
        raise document.error(("request",), "every case would send the same; put ${input} in it")


def _version(document: Document, template: str) -> str:
    """Unlike other variables, this one is stored, and whoever plans a run needs it too."""

    def variable(name: str) -> str:
        if not (value := os.environ.get(name, "").strip()):
            raise document.error(("version",), f"the variable {name} is not set; export it")
        return value

    return filled_text(template, variable).strip()
