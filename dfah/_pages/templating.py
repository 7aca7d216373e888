"""Renders the templates that every page shares. Jinja2 is imported only when a page is made."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from dfah._pages import case_filter, charts, wording
from dfah._pages.links import Linked, Links, measure_cases, run_name, score_cases
from dfah._pages.text import format_change, format_metric, shortened
from dfah_protocol import __version__
from dfah_protocol.wording import counted

if TYPE_CHECKING:
    from jinja2 import Environment

# Only so that a page has a greatest size.
_LONGEST_NAME = 2000
_LONGEST_SENTENCE = 1000


def _script_hash(script: str) -> str:
    return f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}"


def _name(text: str) -> str:
    """Users' text in full, set apart so that it cannot reverse the words around it."""
    from markupsafe import Markup

    return Markup("<bdi>{}</bdi>").format(shortened(text, _LONGEST_NAME))


def _sentence(text: str) -> str:
    """One of our messages, with its `commands` as code."""
    from markupsafe import Markup

    parts = re.split(r"`([^`]+)`", shortened(text, _LONGEST_SENTENCE))
    return Markup().join(
        Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in enumerate(parts)
    )


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("dfah._pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        version=__version__,
        axis_over=charts.axis_over,
        words=wording,
        filters=case_filter,
        links=Links(),
        measure_cases=measure_cases,
        score_cases=score_cases,
    )
    environment.tests["linked"] = lambda text: isinstance(text, Linked) and text != "—"
    environment.filters.update(
        metric=format_metric,
        change=format_change,
        number="{:,}".format,
        counted=counted,
        short=shortened,
        name=_name,
        sentence=_sentence,
        run_name=run_name,
        script_hash=_script_hash,
    )
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)
