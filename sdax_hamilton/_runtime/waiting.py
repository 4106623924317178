"""A wait that a cancellation cannot cut short."""

import asyncio
from collections.abc import Callable

from sdax_hamilton._runtime.libraries import anyio_

SLICE = 0.003
"""Seconds of unbroken work after which we let the event loop run."""


class Waiters:
    """Tasks that each wait for a condition of their own."""

    __slots__ = ("_futures", "_loop")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._futures: list[asyncio.Future[None]] = []

    def wake(self) -> None:
        """Have each look at its condition again."""
        for future in self._futures:
            if not future.done():
                future.set_result(None)
        self._futures.clear()

    def next_wake(self) -> "asyncio.Future[None]":
        """For a wait that a cancellation may cut short."""
        future: asyncio.Future[None] = asyncio.Future(loop=self._loop)
        self._futures.append(future)
        return future

    async def until(
        self, condition: Callable[[], bool], on_cancel: Callable[[asyncio.CancelledError], object]
    ) -> bool:
        """Wait for the condition, however often the task is cancelled, and say whether it was.

        The first cancellation is passed to `on_cancel`, which can hasten what is waited for.
        """
        cancelled = False
        while not condition():
            future: asyncio.Future[None] = asyncio.Future(loop=self._loop)
            self._futures.append(future)
            try:
                if cancelled:
                    with anyio_.shield():
                        await future
                else:
                    await future
            except asyncio.CancelledError as cancellation:
                self._futures = [other for other in self._futures if other is not future]
                if not cancelled:
                    cancelled = True
                    on_cancel(cancellation.with_traceback(None))
        return cancelled


async def outlast(future: "asyncio.Future[None]") -> bool:
    """Wait until it is done, however often the task is cancelled, and say whether it was."""
    waiters = Waiters(future.get_loop())
    future.add_done_callback(lambda _: waiters.wake())
    return await waiters.until(future.done, lambda _: None)
