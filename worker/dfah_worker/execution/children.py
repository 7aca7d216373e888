"""One child process of an isolating worker, from both ends of the socket between them."""

import asyncio
import faulthandler
import io
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import msgspec

from dfah_protocol.forks import kept_from_forks, take_signal
from dfah_protocol.formats.pack import TIMED_OUT, Outcome
from dfah_storage.packs import encode_outcome
from dfah_worker.agents.served import ServedAgent
from dfah_worker.deadlines import Deadline, Stalls
from dfah_worker.execution.jobs import Job, Runner
from dfah_worker.execution.scoring import before_scoring
from dfah_worker.processes import kill_at_close, kill_group
from dfah_worker.threads import in_thread

# The child's own timeout comes first, because it still knows which tools were called.
_ANSWER_GRACE_S = 1.0
_START_S = 300.0
_EXIT_S = 2.0
# Marks an outcome that its scored form will follow. No encoded outcome starts with it.
_UNSCORED = b"?"
_decode_outcome = msgspec.msgpack.Decoder(Outcome).decode


class ChildGoneError(Exception):
    """`exit_code` is None if it was killed for giving no answer in time."""

    def __init__(self, exit_code: int | None) -> None:
        super().__init__("it gave no answer" if exit_code is None else f"exit code {exit_code}")
        self.exit_code = exit_code


class _Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self.writer = writer

    def send(self, body: bytes) -> None:
        self.writer.write(len(body).to_bytes(8) + body)

    async def receive(self) -> bytes | None:
        """None once the other end is gone."""
        try:
            return await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(8)))
        except (asyncio.IncompleteReadError, OSError):
            return None


class _JobPickler(pickle.Pickler):
    """An agent cannot travel, so it is named by its place among those that both ends loaded."""

    agents: Sequence[ServedAgent]

    def persistent_id(self, value: Any) -> int | None:
        if type(value) is not ServedAgent:
            return None
        return next(place for place, served in enumerate(self.agents) if served is value)


class _JobUnpickler(pickle.Unpickler):
    agents: Sequence[ServedAgent]

    def persistent_load(self, place: Any) -> ServedAgent:
        return self.agents[int(place)]


class Child:
    def __init__(
        self, process: subprocess.Popen[bytes], channel: _Channel, agents: Sequence[ServedAgent]
    ) -> None:
        self._process = process
        self._channel = channel
        self._agents = agents
        self._setup: object = None
        self._is_killed = False
        self._is_busy = True

    def is_alive(self) -> bool:
        return not self._is_killed and self._process.poll() is None

    def kill(self) -> None:
        """With whatever the agent started."""
        if not self._is_killed:
            self._is_killed = True
            kill_group(self._process.pid)

    async def play(self, job: Job, stalls: Stalls) -> Outcome:
        """Raises ChildGoneError."""
        self._is_busy = True
        setup = None if job.setup is self._setup else job.setup
        self._setup = job.setup
        pickler = _JobPickler(order := io.BytesIO())
        pickler.agents = self._agents
        pickler.dump((setup, job.case, job.attempt, job.reservation_micros, None, job.episode))
        self._channel.send(order.getvalue())
        timeout_s = job.setup.design.episode_timeout_s
        wait_s = timeout_s and timeout_s + _ANSWER_GRACE_S
        body = await self.answer(stalls, wait_s)
        if body.startswith(_UNSCORED):
            body, self._is_busy = body.removeprefix(_UNSCORED), True
            # A scorer that hangs or ends the child costs only the scores.
            with suppress(ChildGoneError):
                body = await self.answer(stalls, wait_s)
        outcome = _decode_outcome(body)
        if outcome.error_kind == TIMED_OUT:
            self.kill()  # The call may still be running, and spending.
        return outcome

    async def answer(self, stalls: Stalls, timeout_s: float | None) -> bytes:
        with anyio.CancelScope() as waiting:
            deadline = None if timeout_s is None else Deadline(stalls, timeout_s, waiting.cancel)
            try:
                if (body := await self._channel.receive()) is not None:
                    self._is_busy = False
                    return body
            finally:
                if deadline is not None:
                    deadline.cancel()
        # A process that it forked may have kept the socket open after it died.
        has_hung = waiting.cancelled_caught and self._process.poll() is None
        self.kill()
        exit_code = await in_thread(self._process.wait)
        raise ChildGoneError(None if has_hung else exit_code)

    async def end(self) -> None:
        """An idle child gets a moment to flush what it has buffered."""
        try:
            self._channel.writer.close()
            if self.is_alive() and not self._is_busy:
                with suppress(subprocess.TimeoutExpired):
                    await in_thread(self._process.wait, _EXIT_S)
        finally:
            self.kill()
        await in_thread(self._process.wait)


def _stdout() -> int:
    """Where our own prints go, which under --json is stderr."""
    try:
        return sys.stdout.fileno()
    except (AttributeError, ValueError, OSError):
        return 2


@asynccontextmanager
async def spawned(command: Sequence[str], agents: Sequence[ServedAgent]) -> AsyncIterator[Child]:
    """A child that has loaded its agents. The command gets two descriptors, for `serve_parent`."""
    ours, theirs = socket.socketpair()
    # Nothing is written to it. It closes when this process ends, however that happens.
    read_end, write_end = os.pipe()
    lifeline, held = io.FileIO(read_end), io.FileIO(write_end, "w")
    with ours, held:
        with theirs, lifeline:
            channel = _Channel(*await asyncio.open_connection(sock=ours))
            passed = (theirs.fileno(), lifeline.fileno())
            try:
                # In its own session, so that Ctrl-C drains the worker and does not hit the agent.
                process = subprocess.Popen(
                    [*command, *map(str, passed)],
                    stdin=subprocess.DEVNULL,
                    stdout=_stdout(),
                    pass_fds=passed,
                    start_new_session=True,
                )
            except OSError:
                channel.writer.close()
                raise
        child = Child(process, channel, agents)
        try:
            await child.answer(Stalls(), _START_S)
            yield child
        finally:
            with anyio.move_on_after(2 * _EXIT_S, shield=True):
                await child.end()


def tie_to_parent(lifeline: int) -> None:
    """In a child, before anything else: end with the worker, and only with it."""

    def kill_group_at_close() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    os.set_inheritable(lifeline, False)
    # Linux does it by itself, even while native code keeps the thread below from running.
    kill_at_close(lifeline, os.getpid())
    threading.Thread(target=kill_group_at_close, daemon=True).start()
    # A service manager may signal every process of the worker, which then drains.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            take_signal(number, lambda _number, _frame: None)
    faulthandler.enable()


async def serve_parent(descriptor: int, agents: Sequence[ServedAgent], runner: Runner) -> None:
    """In a child: play the jobs that arrive, until the worker closes the socket."""

    def reply(_job: Job, outcome: Outcome) -> None:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        channel.send(encode_outcome(outcome))

    os.set_inheritable(descriptor, False)
    channel = _Channel(*await asyncio.open_connection(sock=socket.socket(fileno=descriptor)))
    channel.send(b"")
    before_scoring.set(lambda _job, outcome: channel.send(_UNSCORED + encode_outcome(outcome)))
    setup: Any = None
    # A fork that held the socket open would hide from the worker that this process has died.
    with kept_from_forks(descriptor):
        while (body := await channel.receive()) is not None:
            unpickler = _JobUnpickler(io.BytesIO(body))
            unpickler.agents = agents
            new_setup, *rest = unpickler.load()
            setup = new_setup or setup
            runner.start(Job(setup, *rest), reply)
    channel.writer.close()
