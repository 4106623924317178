"""A node's `concurrency` and `rate`, shared by every item and run of a plan."""

import asyncio
import math

_TIMER_LATENESS = 0.002


class Limits:
    """Lets calls start in their order of arrival."""

    def __init__(self, concurrency: int | None, rate: float | None) -> None:
        self._concurrency = concurrency
        self._interval = 1 / rate if rate else 0.0
        # Rate limiters on PyPI belong to one loop, but this must hold from one loop to the next.
        self._next_start = -math.inf
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[asyncio.Semaphore, asyncio.Lock]] = {}

    async def enter(self) -> None:
        """Wait for a place, and then for a start. Unless this raises, `leave` must follow."""
        loop = asyncio.get_running_loop()
        places, line = self._queues(loop)
        if self._concurrency:
            await places.acquire()
        if not self._interval:
            return
        arrived = loop.time()
        try:
            async with line:
                if (wait := self._next_start - loop.time()) > 0:
                    await asyncio.sleep(min(wait, self._interval))
                due = min(max(self._next_start, arrived), loop.time())
                self._next_start = max(due, loop.time() - _TIMER_LATENESS) + self._interval
        except BaseException:
            self.leave()
            raise

    def leave(self) -> None:
        """Give the place back."""
        if self._concurrency:
            self._queues(asyncio.get_running_loop())[0].release()

    def _queues(self, loop: asyncio.AbstractEventLoop) -> tuple[asyncio.Semaphore, asyncio.Lock]:
        if loop not in self._by_loop:
            for old in list(self._by_loop):
                if old.is_closed():
                    self._by_loop.pop(old, None)
            self._by_loop[loop] = asyncio.Semaphore(self._concurrency or 0), asyncio.Lock()
        return self._by_loop[loop]
