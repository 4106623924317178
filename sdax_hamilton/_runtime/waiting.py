"""Tasks and waits that a cancellation cannot cut short."""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from sdax_hamilton._runtime import live

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run import Run


class Halt(asyncio.CancelledError):
    """Ends a segment of a stopping run. SDAX then starts nothing that depends on it."""


class Again(Exception):
    """Asks SDAX for another attempt, `wait` seconds later than its backoff would."""

    def __init__(self, wait: float) -> None:
        self.wait = wait


class GuardedTask(asyncio.Task[None]):
    """A task of a run, which turns a cancellation from outside into an orderly abort of that run.

    `asyncio.run` and many signal handlers cancel every task, which would break off a release.
    """

    __slots__ = ("exposed", "run")

    run: "Run"
    exposed: bool
    """Set while it runs users' code, whose timeouts and cancel scopes work by cancelling it."""

    def cancel(self, msg: object = None) -> bool:
        if self.run.closed or (self.exposed and not self._is_sweep(msg)):
            return super().cancel(msg)
        if not self.done():
            self.run.abort("its tasks were cancelled, as when the event loop ends")
        return False

    def interrupt(self) -> None:
        """Really cancel it."""
        super().cancel()

    def _is_sweep(self, message: object) -> bool:
        """Whether someone is cancelling every task, as opposed to the user's code itself."""
        if not self.get_loop().is_running():
            return True
        if "cancel scope" in str(message) or self.run in live.runs_waiting_for_this_task():
            return False
        # A task group cancels from a callback, in the context of whoever started the child.
        return self.run.settled or asyncio.current_task() is not None


def spawn(coroutine: Coroutine[Any, Any, None], run: "Run", name: str) -> GuardedTask:
    """Start a task of the run."""
    task = GuardedTask(coroutine, loop=run.loop, name=name)
    task.run, task.exposed = run, False
    return task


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

    async def until(
        self, condition: Callable[[], bool], on_cancel: Callable[[asyncio.CancelledError], object]
    ) -> bool:
        """Wait however often the task is cancelled; say whether it was. The first is reported."""
        cancelled = False
        while not condition():
            future: asyncio.Future[None] = asyncio.Future(loop=self._loop)
            self._futures.append(future)
            try:
                if cancelled:
                    with _shield_from_anyio():
                        await future
                else:
                    await future
            except asyncio.CancelledError as cancellation:
                self._futures = [other for other in self._futures if other is not future]
                if not cancelled:
                    cancelled = True
                    on_cancel(cancellation.with_traceback(None))
        return cancelled


def _shield_from_anyio() -> contextlib.AbstractContextManager[object]:
    # A cancelled anyio scope cancels again on every pass of the loop, so a wait in it would spin.
    anyio = sys.modules.get("anyio")
    return anyio.CancelScope(shield=True) if anyio else contextlib.nullcontext()
