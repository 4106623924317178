"""An event loop on a virtual clock, which calls back before each of its steps."""

import asyncio
import selectors


class Deadlock(BaseException):
    pass


class _Selector(selectors.DefaultSelector):
    def select(self, timeout=None):
        loop = self.loop
        if timeout != 0 and loop.busy_threads:
            # Threads take no virtual time, so the clock waits for them.
            ready = super().select(5)
            if not ready:
                raise Deadlock("a thread never answered")
            return ready
        loop.steps += 1
        if loop.steps > 100_000:
            raise Deadlock("the loop is spinning")
        if loop.on_step(loop.steps) or timeout == 0:
            return []
        if timeout is None:
            raise Deadlock("every task is waiting")
        loop.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """`on_step(number)` returns true if it gave the loop something to do."""

    def __init__(self):
        self.now = 0.0
        self.steps = self.busy_threads = 0
        self.on_step = lambda number: False
        selector = _Selector()
        selector.loop = self
        super().__init__(selector)
        self._clock_resolution = 1e-7

    def time(self):
        return self.now


def on_virtual_clock(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)
