"""Keeps fan-outs whose items never wait from blocking the event loop."""

import asyncio
from time import perf_counter

from sdax_hamilton._runtime.waiting import SLICE

_paused: set["Slice"] = set()


class Slice:
    """The time that one sweep and its items, all together, may work before the loop must run.

    Many sweeps may be at work at once, as inside the items of an outer one. They share the usual
    slice between them, or one pass of the loop would take as many slices as there are sweeps.
    """

    def __init__(self) -> None:
        self._begin()

    async def pause(self) -> None:
        """Let the loop run. The first to pause is the first to wake, and begins the next slice."""
        if self in _paused:
            return await asyncio.sleep(0)
        _paused.add(self)
        self.ends_at = 0.0  # Until the next slice begins, every item of the sweep pauses.
        try:
            await asyncio.sleep(0)
        finally:
            _paused.discard(self)
            self._begin()

    def _begin(self) -> None:
        self.ends_at = perf_counter() + SLICE / (1 + len(_paused))
