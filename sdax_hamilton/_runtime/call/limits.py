"""A node's `concurrency` and `rate`, shared by every item and run of a plan.

Those runs may be on several event loops, in turn or in threads. The semaphores of asyncio and the
rate limiters on PyPI each belong to one loop, so they cannot serve.
"""

import asyncio
import math
import threading
from collections import OrderedDict
from typing import Any

from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.libraries.sdax_ import Halt
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton.events import AttemptQueued

_TIMER_SLACK = 0.002
"""Seconds by which a start may be early."""
_COARSEST_TICK = 0.016
"""Windows' timers go in steps this long. A start that is no later than this does not put off the
next ones, or no rate above 64 could be reached there."""


def limit(step: Step) -> Around | None:
    """The layer that makes a call queue. A source's limits apply to its items instead."""
    policy = step.node.policy
    if not (policy.concurrency or policy.rate) or step.node.fans_out:
        return None
    limits = Limits(policy.concurrency, policy.rate)

    async def call_in_turn(step: Step, inner: Call, run: Run, arguments: Arguments) -> Any:
        run.emit(AttemptQueued, step.node.name)
        await limits.enter()
        try:
            if run.stopping:
                raise Halt
            return await inner(run, arguments)
        finally:
            limits.leave()

    return call_in_turn


class Limits:
    """Lets calls start in their order of arrival."""

    def __init__(self, concurrency: int | None, rate: float | None) -> None:
        self._places = _Places(concurrency) if concurrency else None
        self._pace = _Pace(rate) if rate else None

    async def enter(self) -> None:
        """Wait for a place, and then for a start. Unless this raises, `leave` must follow."""
        if self._places:
            await self._places.take()
        if self._pace:
            try:
                await self._pace.wait()
            except BaseException:
                self.leave()
                raise

    def leave(self) -> None:
        """Give the place back."""
        if self._places:
            self._places.give_back()


class _Pace:
    """Spaces starts evenly. A call that gives up waiting uses no start."""

    def __init__(self, rate: float) -> None:
        self._interval = 1 / rate
        self._next_start = -math.inf
        self._head_of_line = _Places(1)

    async def wait(self) -> None:
        clock = asyncio.get_running_loop().time
        arrived = clock()
        await self._head_of_line.take()
        try:
            # The last start may have been timed by another loop's clock.
            latest = clock() + self._interval + _TIMER_SLACK
            due = min(max(self._next_start, arrived), latest)
            if (delay := due - clock()) > 0:
                await asyncio.sleep(delay)
            # asyncio fires a timer as soon as it is due within one tick of the clock.
            while (delay := due - clock()) > _TIMER_SLACK:
                await asyncio.sleep(delay)
            self._next_start = max(due, clock() - _COARSEST_TICK) + self._interval
        finally:
            self._head_of_line.give_back()


class _Places:
    """A fair semaphore for tasks of any loop and thread."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._line: OrderedDict[asyncio.Future[None], int] = OrderedDict()
        """Each waiter, with its thread."""
        # Garbage collection can end an abandoned call, which gives its place back, at a moment
        # when this very thread holds the lock. So the lock must be re-entrant.
        self._lock = threading.RLock()

    async def take(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn = asyncio.get_running_loop().create_future()
            self._line[turn] = threading.get_ident()
        try:
            await turn
        except asyncio.CancelledError:
            with self._lock:
                if self._line.pop(turn, None) is None:
                    self.give_back()
            raise

    def give_back(self) -> None:
        with self._lock:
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


def _grant(turn: asyncio.Future[None]) -> None:
    # A waiter that was cancelled meanwhile passes the place on itself.
    if not turn.done():
        turn.set_result(None)
