"""`Hooks`: the functions that set an agent's state up and tear it down."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from dfah_protocol.canonical import content_hash
from dfah_protocol.errors import ConfigurationError
from dfah_protocol.records.manifest import Manifest
from dfah_worker.sources import module_hashes
from dfah_worker.state.current import CurrentEpisode

# Each hook, and what it is called with.
HOOK_PARAMETERS = {
    "worker_setup": (),
    "worker_teardown": ("state",),
    "episode_setup": ("episode",),
    "episode_teardown": ("episode",),
}
DEFAULT_TIMEOUT_S = 60.0


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """Each may be synchronous or asynchronous. A set-up may return a dict, which is the state."""

    worker_setup: Callable[[], Any] | None = None
    worker_teardown: Callable[[dict[str, Any]], Any] | None = None
    episode_setup: Callable[[CurrentEpisode], Any] | None = None
    episode_teardown: Callable[[CurrentEpisode], Any] | None = None
    # For each call of a hook.
    timeout_s: float = DEFAULT_TIMEOUT_S

    def __post_init__(self) -> None:
        if not isinstance(self.timeout_s, int | float) or not 0 < self.timeout_s <= 86_400:
            raise ConfigurationError("the hooks' timeout_s must be above 0, and a day at most")
        for name, parameters in HOOK_PARAMETERS.items():
            if (hook := getattr(self, name)) is not None:
                _check(name, hook, parameters)

    @cached_property
    def _code(self) -> list[Any]:
        return [_identity(getattr(self, name)) for name in HOOK_PARAMETERS]


def checked_hooks(hooks: object) -> Hooks | None:
    if hooks is None or isinstance(hooks, Hooks):
        return hooks
    raise ConfigurationError(
        f"hooks takes dfah.Hooks(episode_setup=..., ...), not {type(hooks).__name__}"
    )


def with_hooks(manifest: Manifest, hooks: Hooks) -> Manifest:
    """Hooks decide what the tools find, so other hooks make another build."""
    code = content_hash([manifest.implementation_hash or manifest.git_sha, hooks._code])
    return manifest.model_copy(update={"implementation_hash": code})


def _check(name: str, hook: Any, parameters: tuple[str, ...]) -> None:
    if not callable(hook):
        raise ConfigurationError(f"{name} takes a function, not {type(hook).__name__}")
    if inspect.isgeneratorfunction(hook) or inspect.isasyncgenfunction(hook):
        raise ConfigurationError(
            f"{name} yields, so it would never run; put what follows the yield in a tear-down"
        )
    try:
        inspect.signature(hook).bind(*parameters)
    except TypeError:
        raise ConfigurationError(
            f"{name} is called as {name}({', '.join(parameters)}); give it those parameters"
        ) from None
    except ValueError:  # A built-in function may have no signature.
        pass


def _identity(hook: Any) -> Any:
    if hook is None:
        return None
    if isinstance(hook, partial):
        given = [*hook.args, *sorted(hook.keywords.items())]
        # An address differs between processes, and workers must agree on the build.
        return [_identity(hook.func), [repr(each) for each in given if " at 0x" not in repr(each)]]
    inner = inspect.unwrap(hook)
    defined = inner if inspect.isroutine(inner) else type(inner)
    try:
        source = inspect.getsource(defined)
    except (OSError, TypeError):
        code = getattr(defined, "__code__", None)
        source = code.co_code.hex() if code else ""
    return [defined.__qualname__, source, module_hashes(defined.__module__ or "")]
