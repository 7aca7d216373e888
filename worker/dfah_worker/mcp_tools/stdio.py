"""A server's process, as a transport for the SDK.

The SDK's own leaves a server that hangs running when the worker is killed, does not notice a death
while a grandchild holds the pipes, and passes the server's output to the log with its secrets.
"""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from dfah_protocol.forks import kept_from_forks
from dfah_protocol.redaction import mask
from dfah_protocol.waiting import task_group
from dfah_worker.processes import kill_at_close, kill_group

_LONGEST_MESSAGE_BYTES = 64 << 20
_KEPT_LINES, _KEPT_CHARACTERS = 12, 300
_EXIT_S = 2.0
_EXIT_POLL_S = 0.02
_DEATH_POLL_S = 0.25


class ServerProcess:
    def __init__(
        self,
        words: Sequence[str],
        env: Mapping[str, str],
        folder: Path,
        on_end: Callable[[str], None],
    ) -> None:
        """It gets `env` and a few variables such as PATH, so never the model's key."""
        self._words = words
        self._env = get_default_environment() | dict(env)
        self._folder = folder
        self._on_end = on_end
        self._pid: int | None = None
        self._printed: deque[bytes] = deque(maxlen=_KEPT_LINES)

    def last_lines(self) -> str:
        lines = (mask(line.decode(errors="replace")).rstrip() for line in self._printed)
        return "\n".join(line[:_KEPT_CHARACTERS] for line in lines if line)

    def kill(self) -> None:
        """With whatever it started."""
        if (pid := self._pid) is not None:
            self._pid = None
            kill_group(pid)

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[tuple[Any, Any]]:
        to_session, received = anyio.create_memory_object_stream[SessionMessage]()
        sent, from_session = anyio.create_memory_object_stream[SessionMessage]()
        lifeline, held = os.pipe()
        with (
            to_session,
            received,
            sent,
            from_session,
            open(lifeline),
            open(held, "w"),
            kept_from_forks(held),
        ):
            process = await asyncio.create_subprocess_exec(
                *self._words,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env=self._env,
                cwd=self._folder,
                limit=_LONGEST_MESSAGE_BYTES,
                pass_fds=(lifeline,),
                start_new_session=True,
            )
            self._pid = process.pid
            kill_at_close(lifeline, process.pid)
            try:
                async with task_group() as pipes:
                    pipes.start_soon(self._read, process, to_session)
                    pipes.start_soon(self._read_errors, process)
                    pipes.start_soon(self._watch, process)
                    pipes.start_soon(_write, process, from_session)
                    try:
                        yield received, sent
                    finally:
                        await self._end(process)
                    pipes.cancel_scope.cancel()
            finally:
                self.kill()
                process._transport.close()  # type: ignore[attr-defined]

    async def _end(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin
        process.stdin.close()
        with anyio.CancelScope(shield=True):
            await _exited(process, _EXIT_S)
            self.kill()
            await _exited(process, _EXIT_S)

    async def _read(
        self, process: asyncio.subprocess.Process, to_session: ObjectSendStream[SessionMessage]
    ) -> None:
        assert process.stdout
        try:
            while line := await process.stdout.readline():
                if (message := _message_in(line)) is None:
                    self._printed.append(line[: 1 << 16])
                    continue
                with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                    await to_session.send(message)
        except ValueError:
            self._on_end(f"it sent a message of more than {_LONGEST_MESSAGE_BYTES >> 20} MB")
        else:
            await _exited(process, _EXIT_S)
            self._on_end(_ending(process))
        await to_session.aclose()

    async def _read_errors(self, process: asyncio.subprocess.Process) -> None:
        assert process.stderr
        while chunk := await process.stderr.read(1 << 16):
            first, *rest = chunk.splitlines(keepends=True)
            # A secret that is split between two reads must be whole to be masked.
            if self._printed and not self._printed[-1].endswith(b"\n"):
                first = self._printed.pop()[-(1 << 16) :] + first
            self._printed.extend([first, *rest])

    async def _watch(self, process: asyncio.subprocess.Process) -> None:
        # Not `wait`, which also waits for the pipes.
        while process.returncode is None:
            await asyncio.sleep(_DEATH_POLL_S)
        self.kill()


async def _exited(process: asyncio.subprocess.Process, within_s: float) -> None:
    with anyio.move_on_after(within_s):
        while process.returncode is None:
            await asyncio.sleep(_EXIT_POLL_S)


def _ending(process: asyncio.subprocess.Process) -> str:
    if (code := process.returncode) is None:
        return "it closed its output"
    return f"it ended with exit code {code}" if code >= 0 else f"it was killed by signal {-code}"


def _message_in(line: bytes) -> SessionMessage | None:
    """None for noise. A print with no newline puts its text before the next message."""
    text = line.decode(errors="replace")
    for start in dict.fromkeys((0, max(0, text.find('{"jsonrpc"')))):
        with suppress(ValueError):
            return SessionMessage(
                jsonrpc_message_adapter.validate_json(text[start:], by_name=False)
            )
    return None


async def _write(
    process: asyncio.subprocess.Process, from_session: ObjectReceiveStream[SessionMessage]
) -> None:
    assert process.stdin
    async for each in from_session:
        text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
        with suppress(OSError, RuntimeError):  # The reader says how it ended.
            process.stdin.write(text.encode() + b"\n")
            await process.stdin.drain()
