"""The keys that the kinds of agent file share."""

import re
from urllib.parse import urlsplit

from msgspec import Struct

from dfah_protocol.addresses import is_http_url
from dfah_protocol.records.base import Text
from dfah_worker.state.hooks import DEFAULT_TIMEOUT_S

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class HookSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each hook is named as module:function."""

    worker_setup: Text | None = None
    worker_teardown: Text | None = None
    episode_setup: Text | None = None
    episode_teardown: Text | None = None
    timeout_s: float = DEFAULT_TIMEOUT_S


class AgentSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What any agent file may say."""

    suite: Text | None = None
    hooks: HookSettings | None = None


class ModelSettings(AgentSettings, frozen=True, kw_only=True):
    """For an agent whose model calls are sent by the worker."""

    endpoint: Text
    model: Text
    provider: Text = "openai-compatible"
    api_key_env: Text | None = None

    def __post_init__(self) -> None:
        # No message repeats the value, which may be a key in the wrong place.
        if not is_http_url(self.endpoint):
            raise ValueError("endpoint must be a URL such as https://api.openai.com/v1")
        url = urlsplit(self.endpoint)
        if "@" in url.netloc or url.query:
            raise ValueError("endpoint is stored, so it takes no login or query; use api_key_env")
        if self.api_key_env and not VARIABLE_NAME.fullmatch(self.api_key_env):
            raise ValueError("api_key_env takes the name of a variable, not the key itself")

    @property
    def base_url(self) -> str:
        return self.endpoint.strip().rstrip("/").removesuffix("/chat/completions")
