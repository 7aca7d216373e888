"""What a ready agent's file says."""

from typing import Annotated, Any

from msgspec import Meta, Struct, convert

from dfah_protocol.records.base import Text
from dfah_worker.agents.settings import ModelSettings
from dfah_worker.mcp_tools.settings import ServerEntry

# The loop sets these itself, or could not read the answer that they ask for.
_NOT_SETTINGS = ("model", "messages", "tools", "functions", "stream", "n", "api_key")
# Options of the SDK. In a request's body a server would refuse them or, worse, pass over them.
_SDK_OPTIONS = ("extra_body", "extra_headers", "extra_query", "max_retries")
# They may be in quotes, and YAML reads 1e-3 as text.
_NUMERIC_SETTINGS = ("temperature", "top_p", "seed", "max_tokens", "max_completion_tokens")


def _number(name: str, text: str) -> float:
    try:
        number: float = convert(text.strip(), int | float, strict=False)
    except ValueError:
        raise ValueError(f"settings: {name} must be a number") from None
    return number


class ToolEntry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is left out comes from the function: its name, docstring and annotations."""

    function: Text
    name: Text | None = None
    description: str | None = None
    input_schema: dict[str, Any] | None = None


class ReadyAgentSettings(ModelSettings, frozen=True, kw_only=True):
    prompt: str = ""
    settings: dict[str, Any] = {}
    tools: tuple[str | ToolEntry, ...] = ()
    mcp_servers: dict[str, ServerEntry] = {}
    max_turns: Annotated[int, Meta(ge=1, le=10_000)] = 10
    stream: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _NOT_SETTINGS:
            if name in self.settings:
                raise ValueError(f"settings cannot hold {name!r}; remove it there")
        for name in _SDK_OPTIONS:
            if name in self.settings:
                raise ValueError(
                    f"settings cannot hold {name!r}, which is the SDK's; "
                    "put fields of the request's body directly under settings"
                )
        for name in _NUMERIC_SETTINGS:
            if isinstance(text := self.settings.get(name), str):
                self.settings[name] = _number(name, text)
