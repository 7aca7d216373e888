"""How long a worker keeps trying a store that fails."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from dfah_protocol.errors import StoreError
from dfah_storage.claims import FalseConflictError

_Result = TypeVar("_Result")
_FIRST_PAUSE_S = 0.05
_LONGEST_PAUSE_S = 2.0
# Unlike an outage, they may concern one key, and waiting for it holds up the whole run.
_FALSE_CONFLICTS = 5


class RetryPolicy:
    """`limit_s` of None means for ever. It may be changed while a call waits."""

    def __init__(self, limit_s: float | None) -> None:
        self.limit_s = limit_s

    async def keep_trying(
        self,
        request: Callable[[], Awaitable[_Result]],
        on_error: Callable[[StoreError], None] = lambda _error: None,
    ) -> _Result:
        loop = asyncio.get_running_loop()
        started, pause_s = loop.time(), _FIRST_PAUSE_S
        false_conflicts = 0
        while True:
            try:
                return await request()
            except StoreError as error:
                false_conflicts += isinstance(error, FalseConflictError)
                is_out_of_time = self.limit_s is not None and loop.time() - started > self.limit_s
                if is_out_of_time or false_conflicts == _FALSE_CONFLICTS:
                    raise
                on_error(error)
            await asyncio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
