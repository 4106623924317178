"""Makes calls queue for a `concurrency` and a `rate`. `quotas` says which calls share a queue.

Their runs may be on several event loops, in turn or in threads. The semaphores of asyncio and the
rate limiters on PyPI each belong to one loop, so they cannot serve.
"""

import asyncio
import math
import threading
from collections import OrderedDict

from sdax_hamilton._runtime.libraries.stdlib import running_loop_or_none

_TIMER_SLACK = 0.002
"""Seconds by which a start may be early."""
_COARSEST_TICK = 0.016
"""Windows' timers go in steps this long. A start that is no later than this does not put off the
next ones, or no rate above 64 could be reached there."""


class Limits:
    """Lets calls start in their order of arrival, and only once they are inside `outer` too."""

    def __init__(
        self, concurrency: int | None, rate: float | None, outer: "Limits | None" = None
    ) -> None:
        self._places = _Places(concurrency) if concurrency else None
        self._pace = _Pace(rate) if rate else None
        self._outer = outer

    async def enter(self) -> None:
        """Wait for a place, and then for a start. Unless this raises, `leave` must follow."""
        if self._places:
            await self._places.take()
        try:
            if self._pace:
                await self._pace.wait(self._outer)
            elif self._outer:
                await self._outer.enter()
        except BaseException:
            if self._places:
                self._places.give_back()
            raise

    def leave(self) -> None:
        """Give the place back."""
        if self._outer:
            self._outer.leave()
        if self._places:
            self._places.give_back()

    def may_keep_place(self, own_waiters: int) -> bool:
        """Whether a caller may use its place for another call, without leaving and entering.

        It may if no rate applies, and nobody is in the queue but so many waiters of its own.
        """
        places = self._places
        return not (self._pace or self._outer or (places and places.waiting() > own_waiters))

    def pause(self, seconds: float) -> None:
        """Let no call start for so long. Those that have started go on."""
        self._pace = self._pace or _Pace(math.inf)
        self._pace.pause(seconds)


class _Pace:
    """Spaces starts evenly. A call that gives up waiting uses no start."""

    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._next_start = self._paused_until = -math.inf
        self._head_of_line = _Places(1)

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, asyncio.get_running_loop().time() + seconds)

    async def wait(self, outer: Limits | None) -> None:
        clock = asyncio.get_running_loop().time
        arrived = clock()
        await self._head_of_line.take()
        try:
            # The last start may have been timed by another loop's clock.
            latest = clock() + self._interval + _TIMER_SLACK
            due = min(max(self._next_start, arrived), latest)
            if (delay := due - clock()) > 0:
                await asyncio.sleep(delay)
            # asyncio fires a timer as soon as it is due within one tick of the clock, and a pause
            # may have begun or grown meanwhile.
            while (delay := (due := max(due, self._paused_until)) - clock()) > _TIMER_SLACK:
                await asyncio.sleep(delay)
            if outer:
                # The line stands still meanwhile, or the calls held up there would start together.
                await outer.enter()
            self._next_start = max(due, clock() - _COARSEST_TICK) + self._interval
        finally:
            self._head_of_line.give_back()


class _Places:
    """A fair semaphore for tasks of any loop and thread."""

    def __init__(self, count: int) -> None:
        self._free = self._count = count
        self._takers: dict[tuple[int, asyncio.AbstractEventLoop | None], int] = {}
        """How many calls have a place or wait for one, by their thread and loop."""
        self._line: OrderedDict[asyncio.Future[None], int] = OrderedDict()
        """Each waiter, with its thread."""
        # Garbage collection can end an abandoned call, which gives its place back, at a moment
        # when this very thread holds the lock. So the lock must be re-entrant.
        self._lock = threading.RLock()

    async def take(self) -> None:
        thread, loop = here = _here()
        with self._lock:
            already_here = self._takers.get(here, 0)
            if not self._free and len(self._takers) > bool(already_here):
                self._refuse_endless_wait()
            self._takers[here] = already_here + 1
            if self._free:
                self._free -= 1
                return
            turn: asyncio.Future[None] = asyncio.Future(loop=loop)
            self._line[turn] = thread
        try:
            await turn
        except asyncio.CancelledError:
            with self._lock:
                if self._line.pop(turn, None) is None:
                    self.give_back()
                else:
                    self._forget_taker()
            raise

    def waiting(self) -> int:
        return len(self._line)

    def give_back(self) -> None:
        with self._lock:
            self._forget_taker()
            while self._line:
                turn, thread = self._line.popitem(last=False)
                if turn.get_loop().is_closed():
                    continue
                if thread == threading.get_ident():
                    _grant(turn)
                else:
                    turn.get_loop().call_soon_threadsafe(_grant, turn)
                return
            self._free += 1

    def _forget_taker(self) -> None:
        here = _here()
        if (count := self._takers.pop(here, 0)) > 1:
            self._takers[here] = count - 1

    def _refuse_endless_wait(self) -> None:
        # Another running loop on this very thread is one that `execute_sync` has set aside.
        this_thread, this_loop = _here()
        blocked = sum(
            count
            for (thread, loop), count in list(self._takers.items())
            if thread == this_thread and loop and loop is not this_loop and loop.is_running()
        )
        if blocked >= self._count:
            raise RuntimeError(
                "This call would wait for ever: its `concurrency` or `rate` is taken up by calls "
                "on the event loop that execute_sync() is blocking. Use `await plan.execute(...)`."
            )


def _here() -> tuple[int, asyncio.AbstractEventLoop | None]:
    return threading.get_ident(), running_loop_or_none()


def _grant(turn: asyncio.Future[None]) -> None:
    # A waiter that was cancelled meanwhile passes the place on itself.
    if not turn.done():
        turn.set_result(None)
