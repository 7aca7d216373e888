"""The functions behind a suite's tools."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records.suite import ToolSpec, tool_schema_hash
from dfah_worker.threads import is_async
from dfah_worker.tools.session import ToolDefinition, ToolSession

_Function = TypeVar("_Function", bound=Callable[..., Any])


class ToolRegistry:
    """The functions behind a suite's tools. They may be synchronous or asynchronous."""

    def __init__(self) -> None:
        self._definitions: dict[str, ToolDefinition] = {}
        self._is_frozen = False

    def register(self, spec: ToolSpec, function: Callable[..., Any]) -> None:
        if self._is_frozen:
            raise ConfigurationError(f"register {spec.name!r} before the registry is first used")
        if not callable(function):
            raise ConfigurationError(f"tool {spec.name!r} needs a function")
        if spec.name in self._definitions:
            raise ConfigurationError(f"tool {spec.name!r} is already registered")
        self._definitions[spec.name] = ToolDefinition(spec, function, is_async(function))

    def tool(self, spec: ToolSpec) -> Callable[[_Function], _Function]:
        def register(function: _Function) -> _Function:
            self.register(spec, function)
            return function

        return register

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(self._definitions[name].spec for name in sorted(self._definitions))

    @property
    def schema_hash(self) -> str:
        return tool_schema_hash(self.specs)

    def freeze(self) -> Self:
        self._is_frozen = True
        return self

    def session(
        self, *, id_prefix: str = "tool", capture_arguments: bool = False, otel: bool = False
    ) -> ToolSession:
        self._is_frozen = True
        return ToolSession(
            definitions=self._definitions,
            id_prefix=id_prefix,
            capture_arguments=capture_arguments,
            otel=otel,
        )
