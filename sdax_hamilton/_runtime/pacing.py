"""Starts a burst of runs a few at a time, in the order in which they came.

Started together, they would move in step: none would end before all had acquired, and the cycle
collector would walk them all again and again. A run waits only for passes of the loop, never for
another run, so any number can still overlap.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from time import perf_counter

CROWD = 256
"""More runs than this in one pass of the loop are a burst."""
_STARTS_A_PASS = 2
_STARTS_A_SECOND = 1_000
"""On top of those, for a loop that other work keeps busy."""


class _Queue:
    """The runs that wait on one loop. It lasts until it is empty."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.starts: deque[tuple[contextvars.Context, Callable[[], None]]] = deque()
        self._loop = loop
        self._left_over = 0
        self._last_turn, self._last_gap = perf_counter(), 0.0
        loop.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        room = min(self._room(), len(self.starts))
        self._left_over = len(self.starts) - room
        if self._left_over:
            self._loop.call_soon(self._take_turn)
        else:
            del _queues[self._loop]
        for _ in range(room):
            context, start = self.starts.popleft()
            context.run(start)

    def _room(self) -> int:
        """Enough for steady traffic, which must never pile up, and a little more."""
        arrived, now = len(self.starts) - self._left_over, perf_counter()
        gap, self._last_turn = now - self._last_turn, now
        # One long pass, such as the burst itself or a collection, is no busy loop.
        busy_for, self._last_gap = min(gap, self._last_gap), gap
        steady = arrived if arrived <= CROWD else 0
        return steady + _STARTS_A_PASS + int(busy_for * _STARTS_A_SECOND)


_queues: dict[asyncio.AbstractEventLoop, _Queue] = {}


def start_in_turn(loop: asyncio.AbstractEventLoop, start: Callable[[], None]) -> None:
    """Call `start` in the current context, in the next pass of the loop that has room."""
    queue = _queues.get(loop) or _queues.setdefault(loop, _Queue(loop))
    queue.starts.append((contextvars.copy_context(), start))
