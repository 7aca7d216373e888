"""What a ready agent's file says."""

from typing import Annotated, Any

from msgspec import Meta, Struct, convert

from dfah_protocol.records.base import Text
from dfah_worker.agents.settings import ModelSettings
from dfah_worker.mcp_tools.settings import ServerEntry

CODE_TOOL = "run_python"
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
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] | None = None
    files: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        if self.function != CODE_TOOL and (self.timeout_s or self.files):
            raise ValueError(f"timeout_s and files are only for {CODE_TOOL}")
        if self.function == CODE_TOOL and self.input_schema is not None:
            raise ValueError(f"{CODE_TOOL} has its own input_schema; remove this one")


class ReadyAgentSettings(ModelSettings, frozen=True, kw_only=True):
    prompt: str = ""
    settings: dict[str, Any] = {}
    tools: tuple[str | ToolEntry, ...] = ()
    mcp_servers: dict[str, ServerEntry] = {}
    max_turns: Annotated[int, Meta(ge=1, le=10_000)] = 10
    stream: bool = False
    one_tool_a_turn: bool = False
    max_calls_at_once: Annotated[int, Meta(ge=1)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.one_tool_a_turn and self.settings.get("parallel_tool_calls"):
            raise ValueError("one_tool_a_turn contradicts parallel_tool_calls; remove one")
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
