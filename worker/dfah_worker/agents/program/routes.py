"""Where a program's request goes, and what it may mean for the path and the cost."""

import re
from enum import Enum, auto
from urllib.parse import unquote

_VERSION = r"/v\d+(?:alpha|beta)?\d*"
_ENDS_IN_VERSION = re.compile(rf"(?<!/){_VERSION}$")
_STARTS_WITH_VERSION = re.compile(rf"{_VERSION}/")
_LEAVES = re.compile(r"(?:^|[/\\])\.\.")
_FREE = re.compile(r"(?:/count_tokens|/input_tokens|:countTokens|/moderations|/tokenize)/?$")
_NO_CHAT = re.compile(
    r"(?:/embeddings|:embedContent|:batchEmbedContents|/rerank|/files|/search"
    r"|/(?:audio|images)/\w+)/?$"
)


class Purpose(Enum):
    MODEL_CALL = auto()
    # It costs nothing and calls no tool, as counting tokens or listing models.
    FREE = auto()
    # It calls no tool, but the model's price does not apply, as with embeddings.
    UNPRICED = auto()
    # A model may answer it with tool calls that would go unseen.
    UNKNOWN = auto()


def purpose_of(method: str, path: str) -> Purpose:
    """Of a request that none of the readers takes for a model call."""
    if method in ("GET", "HEAD", "OPTIONS", "DELETE") or _FREE.search(path):
        return Purpose.FREE
    return Purpose.UNPRICED if _NO_CHAT.search(path) else Purpose.UNKNOWN


def target_of(endpoint: str, path: str) -> str | None:
    """The URL below the endpoint, or None for a path that could lead out of it.

    OpenAI's SDK expects the API's version in its base URL. Anthropic's and Google's add it.
    """
    if not path.startswith("/") or _LEAVES.search(unquote(unquote(path))):
        return None
    return (
        _ENDS_IN_VERSION.sub("", endpoint) if _STARTS_WITH_VERSION.match(path) else endpoint
    ) + path
