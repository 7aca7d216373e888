"""The operator's log on stderr, with secrets masked.

It leaves structlog's global configuration to the user's program.
"""

import sys
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from functools import cache
from typing import Any

from dfah_protocol.redaction import mask

Processor = Callable[[Any, str, MutableMapping[str, Any]], Any]


class _Stderr:
    def msg(self, line: str) -> None:
        # Looked up on each line, because a progress bar replaces sys.stderr while it shows.
        # A closed pipe or a full disk must not abandon episodes that are being paid for.
        with suppress(OSError):
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    info = warning = error = msg


def _mask_values(_logger: Any, _level: str, event: MutableMapping[str, Any]) -> Any:
    return {key: mask(value) if isinstance(value, str) else value for key, value in event.items()}


@cache
def _logger(as_json: bool, processors: tuple[Processor, ...]) -> Any:
    import structlog  # Slow to import, and most commands never log.

    renderer: Any = (
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.dev.ConsoleRenderer(colors=False, pad_event_to=0, sort_keys=False)
    )
    return structlog.BoundLogger(
        _Stderr(),
        [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            *processors,
            _mask_values,
            renderer,
        ],
        {},
    )


class Log:
    """Events have stable snake_case names. Pass a traceback as text, in `exception`."""

    def __init__(self) -> None:
        self.as_json = False
        self.processors: tuple[Processor, ...] = ()

    def info(self, event: str, **fields: Any) -> None:
        _logger(self.as_json, self.processors).info(event, **fields)

    def warning(self, event: str, **fields: Any) -> None:
        _logger(self.as_json, self.processors).warning(event, **fields)

    def error(self, event: str, **fields: Any) -> None:
        _logger(self.as_json, self.processors).error(event, **fields)


log = Log()
