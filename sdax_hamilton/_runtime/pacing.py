"""Starts a burst of runs a few at a time, in the order in which they came.

Started together, they would move in step: none would end before all had acquired, and the cycle
collector would walk them all again and again. A run waits only for passes of the loop, never for
another run, so any number can still overlap.
"""

import asyncio
import contextvars
import weakref
from collections import deque
from collections.abc import Callable
from time import perf_counter

CROWD = 256
"""Past this many live runs, a new one queues. More than this in one pass are a burst."""
_STARTS_A_PASS = 2
_PATIENCE = 50e-6
"""The most seconds that a run waits for each task ahead of it, however slow the passes are."""

_Start = tuple[contextvars.Context, Callable[[], None]]


class _Queue:
    """The runs that wait on one loop. Only its next turn keeps it alive."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.arrivals: list[tuple[int, _Start]] = []
        self._waiting: deque[tuple[float, _Start]] = deque()
        """Each with the time by which it starts."""
        loop.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        waiting, now = self._waiting, perf_counter()
        # Steady traffic must never pile up, so it brings its own room.
        room = _STARTS_A_PASS + (len(self.arrivals) if len(self.arrivals) <= CROWD else 0)
        latest = max(now, waiting[-1][0]) if waiting else now
        for tasks, arrival in self.arrivals:
            waiting.append((latest, arrival))
            latest += tasks * _PATIENCE
        self.arrivals.clear()
        while waiting and (room > 0 or waiting[0][0] <= now):
            _, (context, start) = waiting.popleft()
            context.run(start)
            room -= 1
        if waiting:
            self._loop.call_soon(self._take_turn)
        else:
            del _queues[self._loop]


_queues = weakref.WeakValueDictionary[asyncio.AbstractEventLoop, _Queue]()


def start_in_turn(loop: asyncio.AbstractEventLoop, start: Callable[[], None], tasks: int) -> None:
    """Call `start` in the current context, in the next pass of the loop that has room."""
    queue = _queues.get(loop) or _queues.setdefault(loop, _Queue(loop))
    queue.arrivals.append((tasks, (contextvars.copy_context(), start)))
