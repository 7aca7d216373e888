"""Runs a command once, and leaves nothing of it behind."""

import asyncio
import io
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from dfah_protocol.forks import kept_from_forks
from dfah_worker.processes import kill_at_close, kill_group
from dfah_worker.threads import in_thread

LONGEST_OUTPUT = 1 << 20
_KEPT_OF_STDERR = 1 << 14
# For a filter such as `tee` to finish. What holds the pipe for longer was left running.
_LAST_OUTPUT_S = 0.5


class Ended(NamedTuple):
    # Negative for a signal. None if it was stopped, on request or for too much output.
    exit_code: int | None
    stdout: bytes
    end_of_stderr: bytes


def split_command(line: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(line))
    except ValueError:
        raise ValueError("command has an unclosed quote; write it as a list") from None


async def run_process(
    command: Sequence[str],
    folder: Path,
    variables: Mapping[str, str],
    given: bytes,
    stop: asyncio.Future[None],
) -> Ended:
    """Its process group is killed when it exits, when `stop` is done, and on cancellation."""
    with ExitStack() as stack:
        read_end, write_end = os.pipe()
        stack.enter_context(io.FileIO(write_end, "w"))
        stack.enter_context(kept_from_forks(write_end))
        with io.FileIO(read_end):
            # In its own session, so that Ctrl-C drains the worker and does not hit the program.
            process = subprocess.Popen(
                command,
                bufsize=0,
                cwd=folder,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[read_end],
                start_new_session=True,
            )
            pipes = _Pipes(process, given, stop)
            stack.callback(pipes.close)
            stack.callback(kill_group, process.pid)
            # It outlives a cancellation, to collect the killed process.
            exited = asyncio.ensure_future(in_thread(process.wait))
            kill_at_close(read_end, process.pid)
            pipes.open()
        await asyncio.wait([exited, stop], return_when=asyncio.FIRST_COMPLETED)
        if not stop.done():
            await asyncio.wait([pipes.finished], timeout=_LAST_OUTPUT_S)
        exit_code = None if stop.done() else exited.result()
    return Ended(exit_code, bytes(pipes.stdout), bytes(pipes.stderr))


class _Pipes:
    """No pipe is ever waited for, since the program need not read or close any."""

    def __init__(
        self, process: subprocess.Popen[bytes], given: bytes, stop: asyncio.Future[None]
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._in, self._out, self._err = process.stdin, process.stdout, process.stderr
        self._unsent = memoryview(given)
        self._stop = stop
        self._loop = asyncio.get_running_loop()
        self.stdout, self.stderr = bytearray(), bytearray()
        self.finished: asyncio.Future[None] = self._loop.create_future()

    def open(self) -> None:
        os.set_blocking(self._in.fileno(), False)
        self._loop.add_writer(self._in, self._write)
        self._loop.add_reader(self._out, self._read, self._out, self.stdout)
        self._loop.add_reader(self._err, self._read, self._err, self.stderr)

    def close(self) -> None:
        for pipe in (self._in, self._out, self._err):
            self._close(pipe)

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[self._in.write(self._unsent) or 0 :]
        except BrokenPipeError:
            self._unsent = self._unsent[:0]
        if not self._unsent:
            self._close(self._in)

    def _read(self, pipe: IO[bytes], kept: bytearray) -> None:
        kept += (piece := pipe.read(1 << 16))
        del self.stderr[:-_KEPT_OF_STDERR]
        if len(self.stdout) > LONGEST_OUTPUT and not self._stop.done():
            self._stop.set_result(None)
        if not piece:
            self._close(pipe)
            if self._out.closed and self._err.closed:
                self.finished.set_result(None)

    def _close(self, pipe: IO[bytes]) -> None:
        if not pipe.closed:
            (self._loop.remove_writer if pipe is self._in else self._loop.remove_reader)(pipe)
            pipe.close()
