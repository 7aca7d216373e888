"""Renders the templates that every page shares. Jinja2 is imported only when a page is made."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from dfah._pages import charts
from dfah._pages.text import format_change, format_metric, shortened
from dfah_protocol import __version__
from dfah_protocol.wording import counted

if TYPE_CHECKING:
    from jinja2 import Environment


def _script_hash(script: str) -> str:
    return f"sha256-{b64encode(sha256(script.encode()).digest()).decode()}"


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
    environment.globals.update(version=__version__, axis_over=charts.axis_over)
    environment.filters.update(
        metric=format_metric,
        change=format_change,
        number="{:,}".format,
        counted=counted,
        short=shortened,
        script_hash=_script_hash,
    )
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)
