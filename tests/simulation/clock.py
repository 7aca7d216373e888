"""An event loop whose time is virtual, and whose processes can be stopped between any two steps."""

import asyncio
import contextvars

_process = contextvars.ContextVar("process", default=None)


class Process:
    """The tasks and callbacks that descend from one `start`."""

    def __init__(self, name):
        self.name = name
        self.task = None
        self.is_dead = False
        self.stopped_s = 0.0
        self._loop = asyncio.get_running_loop()
        self._parked = None
        self._fuse = None

    @property
    def is_stopped(self):
        return self._parked is not None

    def start(self, main):
        context = contextvars.Context()
        context.run(_process.set, self)
        self.task = self._loop.create_task(main, context=context)

    def after_steps(self, steps, action):
        self._fuse = [steps, action]

    def kill(self):
        """Like kill -9: not one more line runs, not even a `finally`."""
        self.is_dead = True
        self._parked = self._parked or []

    def freeze(self, seconds):
        if self._parked is None:
            self._parked = []
            self._loop.call_later(seconds, self._thaw, seconds, context=contextvars.Context())

    def _thaw(self, seconds):
        if not self.is_dead:
            self.stopped_s += seconds
            self.release()

    def release(self):
        parked, self._parked, self._fuse = self._parked or [], None, None
        for context, callback, arguments in parked:
            self._loop.call_soon(callback, *arguments, context=context)

    def step(self, context, callback, arguments):
        if self._fuse is not None:
            self._fuse[0] -= 1
            if self._fuse[0] < 0:
                action, self._fuse = self._fuse[1], None
                action()
        if self._parked is None:
            callback(*arguments)
        else:
            self._parked.append((context, callback, arguments))


def current_process():
    return _process.get()


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._selector = self
        self._clock_resolution = 1e-9

    def time(self):
        return self._now

    def select(self, timeout):
        assert timeout is not None, "every task waits, and no timer is set"
        self._now += timeout
        return []

    def _process_events(self, _events):
        pass

    def _write_to_self(self):
        pass

    def call_soon(self, callback, *arguments, context=None):
        return self._gated(super().call_soon, (), callback, arguments, context)

    def call_at(self, when, callback, *arguments, context=None):
        return self._gated(super().call_at, (when,), callback, arguments, context)

    def _gated(self, schedule, when, callback, arguments, context):
        context = contextvars.copy_context() if context is None else context
        if (process := context.get(_process)) is None:
            return schedule(*when, callback, *arguments, context=context)
        return schedule(*when, process.step, context, callback, arguments, context=context)
