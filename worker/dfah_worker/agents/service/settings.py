"""What a deployed service's agent file says."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from dfah_protocol.addresses import is_http_url, parse_address
from dfah_protocol.records.base import Text
from dfah_worker.agents.observed import UNSPECIFIED
from dfah_worker.agents.settings import AgentSettings

_Seconds = Annotated[float, Meta(ge=0, le=3600)]


class SpanSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    listen: Text = "127.0.0.1:4318"
    # An SDK exports every 5 s by default, and a Collector's batches add up to a second.
    settle_s: _Seconds = 6.0
    wait_s: _Seconds = 30.0
    assume_complete: bool = False

    def __post_init__(self) -> None:
        parse_address(self.listen)
        if self.wait_s <= self.settle_s:
            raise ValueError("wait_s includes settle_s, so it must be longer")


class ServiceSettings(AgentSettings, frozen=True, kw_only=True):
    url: Text
    version: Text | None = None
    model: Text = UNSPECIFIED
    provider: Text = UNSPECIFIED
    headers: dict[str, str] = {}
    request: Any = None
    # JMESPath expressions on the reply.
    answer: Text = "@"
    messages: Text | None = None
    usage: Text | None = None
    cost_usd: Text | None = None
    spans: SpanSettings | None = None

    def __post_init__(self) -> None:
        # No message repeats the URL, which may hold a key.
        if not is_http_url(self.url):
            raise ValueError("url must be one such as https://staging.example.com/triage")
        url = urlsplit(self.url.strip())
        if "@" in url.netloc:
            raise ValueError("url is stored, so it takes no login; send one in headers")
        if "$" in url.netloc:
            raise ValueError("the host of url is part of the build, so it takes no placeholder")
        if self.version is None:
            raise ValueError(
                "add `version`, such as the image's tag or ${GIT_SHA}. A service's code cannot "
                "be seen, so nothing else tells a new deployment from the old one"
            )
        if self.request is None:
            raise ValueError("add `request`, the JSON body, with ${input} where the input goes")
        if self.messages and self.spans:
            raise ValueError("the path comes from `messages` or from `spans`; keep one")

    @property
    def span_source(self) -> SpanSettings | None:
        return None if self.messages else self.spans or SpanSettings()
