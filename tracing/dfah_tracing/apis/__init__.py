"""The APIs of model providers, with one reader for each.

The gateway reads requests and replies with them, the ready agent its replies, and the trace
dialects the bodies that spans hold.
"""

from dfah_tracing.apis.anthropic import AnthropicMessages
from dfah_tracing.apis.api import Api, Request
from dfah_tracing.apis.chat import ChatCompletions
from dfah_tracing.apis.gemini import Gemini
from dfah_tracing.apis.reply import Reply
from dfah_tracing.apis.responses import Responses

__all__ = ["APIS", "Api", "Reply", "Request", "api_of"]

APIS: tuple[Api, ...] = (ChatCompletions(), Responses(), Gemini(), AnthropicMessages())


def api_of(url_path: str) -> Api | None:
    """None for a route that asks no model for an answer, such as a list of models."""
    path = url_path.partition("?")[0].rstrip("/")
    return next((api for api in APIS if api.route.search(path)), None)
