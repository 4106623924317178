"""The tasks that wait for a run, and which of its failures they have been told of."""

import asyncio
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.delivery import conclude
from sdax_hamilton._runtime.run.tasks import runs_waiting_for_this_task
from sdax_hamilton._runtime.waiting import Waiters
from sdax_hamilton.errors import Failure

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run.plan_run import PlanRun

_log = logging.getLogger("sdax_hamilton")


class Callers(Waiters):
    """Callers only wait, and do no part of cleanup, so cancelling one cannot break it off.

    A caller that is cancelled tells the run, which stops if it still can, and goes on waiting.
    Further cancellations are absorbed. When the wait is over it raises the first one, with any
    failures attached. Only `send_away` ends its wait sooner.
    """

    _waiting = 0
    _may_leave = False
    _delivered = 0
    """How many of the run's failures have been raised to someone."""

    async def wait(
        self,
        run: "PlanRun",
        condition: Callable[[], bool],
        on_cancel: Callable[[asyncio.CancelledError], object],
        *,
        as_owner: bool = False,
        first: Callable[[], object] | None = None,
    ) -> None:
        """Do `first`, wait through any cancellation, then raise that or the new failures.

        The owner is the task that started the run, or whose block is ending. Only it hears of an
        abort, or of the block's exception.
        """
        cancellations: list[BaseException] = []

        def note(cancellation: asyncio.CancelledError) -> None:
            cancellations.append(cancellation)
            on_cancel(cancellation)

        def is_over() -> bool:
            if not self._may_leave:
                return condition()
            is_stopped = as_owner and isinstance(run.error, asyncio.CancelledError)
            # A node that left a plan of its own would let go of what that plan still uses.
            may_leave = (cancellations or is_stopped) and not runs_waiting_for_this_task()
            return bool(may_leave) or condition()

        already = self._delivered
        self._waiting += 1
        unguard = live.guard(run) if live.guard else None
        try:
            if first:
                first()
            await self.until(is_over if unguard else condition, note)
            if as_owner and run.cancellation is not None:
                if isinstance(run.cancellation, KeyboardInterrupt):
                    cancellations.clear()  # One press of the stop button caused both.
                cancellations.append(run.cancellation)
            if cancellations or len(run.failures) > already:
                self._delivered = len(run.failures)
                _raise(
                    run, [f for f in run.failures[already:] if as_owner or f.node], cancellations
                )
        except GeneratorExit:
            if not run.loop.is_closed():
                run.loop.call_soon_threadsafe(run.abort, "its caller was discarded")
            raise
        finally:
            self._waiting -= 1
            cancellations.clear()
            if unguard:
                unguard()
            if self._may_leave and not self._waiting:
                self._may_leave = False
            if not self._waiting and run.closed:
                run.forget_failures()
                self._delivered = 0

    def send_away(self) -> None:
        """Let the callers that were cancelled go, while cleanup goes on without them."""
        self._may_leave = True
        self.wake()

    def tell_of_close(self, run: "PlanRun") -> None:
        """Wake them, or log the failures that there is nobody to raise to."""
        if not self._waiting and len(run.failures) > self._delivered:
            unheard = conclude(run, run.failures[self._delivered :], None)
            _log.error("A scope ended with failures while nobody awaited it.", exc_info=unheard)
        self.wake()


def _raise(run: "PlanRun", found: list[Failure], cancellations: list[BaseException]) -> None:
    if found or cancellations:
        raised = conclude(run, found, next(iter(cancellations), None))
        try:
            # The block's own exception is left for `async with` to pass on.
            if not any(f.phase == "body" and f.exception is raised for f in found):
                raise raised
        finally:
            # The exception's traceback now holds this frame, which must not hold it in turn.
            found.clear()
            raised = None  # type: ignore[assignment]
