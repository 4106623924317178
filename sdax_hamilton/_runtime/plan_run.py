"""A run that has a caller: it may stay open, have a body, lend to other runs and be stepped."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, Any, Literal

from sdax_hamilton._runtime import live
from sdax_hamilton._runtime.outcome import conclude
from sdax_hamilton._runtime.pacing import CROWD, start_in_turn
from sdax_hamilton._runtime.program import UNSET
from sdax_hamilton._runtime.run import Run
from sdax_hamilton._runtime.waiting import Waiters
from sdax_hamilton.errors import Failure, serials
from sdax_hamilton.events import Observer, RunEnded, RunOpened, RunStarted, RunStopping

if TYPE_CHECKING:
    from sdax_hamilton._runtime.program import Program

_log = logging.getLogger("sdax_hamilton")

Mode = Literal["execute", "block", "scope"]
"""`plan.execute()`, `async with plan.open()` or `await plan.open()`."""


class PlanRun(Run):
    """One call of a plan."""

    __slots__ = (
        *("selection", "mode", "thread", "raises_first", "opened", "results"),
        *("body", "_cancelled_body", "_cancelling_before", "_unguard_body", "_is_queued"),
        *("lender", "borrows", "borrowers", "leaving", "_waiters", "_callers", "_delivered"),
    )

    def __init__(
        self, program: "Program", values: list[Any], listeners: list[Observer], mode: Mode
    ) -> None:
        super().__init__(program, values, next(serials), listeners)
        self.selection = program.selection
        self.mode = mode
        self.thread = threading.current_thread()
        self.raises_first = False
        self.opened = False
        """Every node succeeded, and the resources were left held."""
        self.results: dict[str, Any] = {}
        """The outputs that finished, once no node is running."""
        self.body: asyncio.Task[Any] | None = None
        """The task whose `async with` block is using the resources."""
        self._cancelled_body = False
        self._unguard_body: Callable[[], None] | None = None
        self.lender: PlanRun | None = None
        self.borrows: Collection[int] = ()
        """The points of the lender's release order that this run keeps from going."""
        self.borrowers: dict[int, PlanRun] = {}
        self.leaving: list[Collection[int]] = []
        """The points of each step that is waiting for borrowers."""
        self._waiters = Waiters(self.loop)
        self._callers = self._delivered = 0
        self._is_queued = False

    def start(self) -> None:
        live.runs[self.number] = self
        if self.lender:
            self.lender.borrowers[self.number] = self
        for watcher in live.watchers:
            try:
                watcher(self)
            except Exception:
                _log.exception("Could not watch a run.")
        if self.listeners:
            self.emit(RunStarted, self.selection.outputs)
        if len(live.runs) > CROWD:
            self._is_queued = True
            tasks = self.unfinished + len(self.records) + 2  # With its own and its caller's.
            start_in_turn(self.loop, self._leave_queue, tasks)
        else:
            super().start()

    def start_and_wait(self) -> Awaitable[None]:
        """Start, and wait as the run's caller until it is open or has closed."""
        return self.wait(self._is_ready, self.stop, as_caller=True, first=self.start)

    def enter_body(self) -> None:
        """The current task starts an `async with` block."""
        self.body = asyncio.current_task()
        self._cancelling_before = self.body.cancelling() if self.body else 0
        if live.guard and not self._unguard_body:
            self._unguard_body = live.guard(self)

    async def leave_body(self, error: BaseException | None) -> None:
        """The block has ended. Drain cleanup, and raise whatever must replace `error`."""
        body, self.body = self.body, None
        if body and self._cancelled_body:
            body.remove_done_callback(self._forget_body)
            only_ours = body.uncancel() <= self._cancelling_before
            if only_ours and isinstance(error, asyncio.CancelledError):
                error = None
        if isinstance(error, GeneratorExit) and body is None:
            return await self.until_closed()
        if error is not None:
            self.failures.append(Failure(None, "body", error))
        ending = self.wait(lambda: self.closed, self.stop, as_caller=True, first=self._end_body)
        del error
        await ending

    async def wait(
        self,
        condition: Callable[[], bool],
        on_cancel: Callable[[asyncio.CancelledError], object],
        *,
        as_caller: bool = False,
        first: Callable[[], object] | None = None,
    ) -> None:
        """Do `first`, wait through any cancellation, then raise that or the new failures.

        Only the run's caller hears of an abort or of the body's exception, and the latter is
        left to propagate by itself.
        """
        cancellations: list[BaseException] = []

        def note(cancellation: asyncio.CancelledError) -> None:
            cancellations.append(cancellation)
            on_cancel(cancellation)

        already = self._delivered
        self._callers += 1
        unguard = live.guard(self) if live.guard else None
        try:
            if first:
                first()
            await self._waiters.until(condition, note)
            if as_caller and self.cancellation is not None:
                if isinstance(self.cancellation, KeyboardInterrupt):
                    cancellations.clear()  # One press of the stop button caused both.
                cancellations.append(self.cancellation)
            if cancellations or len(self.failures) > already:
                self._raise(
                    [f for f in self.failures[already:] if as_caller or f.node], cancellations
                )
        except GeneratorExit:
            if not self.loop.is_closed():
                self.loop.call_soon_threadsafe(self.abort, "its caller was discarded")
            raise
        finally:
            self._callers -= 1
            cancellations.clear()
            if unguard:
                unguard()
            if self.closed and not self._callers:
                self._forget_failures()
                self._delivered = 0

    async def until_closed(self) -> None:
        """Wait for the end without taking its failures."""
        await self._waiters.until(lambda: self.closed, lambda _: None)

    def wake(self) -> None:
        self._waiters.wake()

    def plain_results(self) -> dict[str, Any]:
        """The finished outputs that are of use after cleanup."""
        return {n: value for n, value in self.results.items() if n not in self.selection.owners}

    def is_idle(self) -> bool:
        """Whether it is an open scope that no block is using."""
        return self.mode == "scope" and self.opened and self.body is None

    def dismiss(self) -> None:
        """Abort because the lender is closing, but let runs in flight inside it finish."""
        if not self.stopping:
            self.cancellation = asyncio.CancelledError("The enclosing scope was closed.")
            self.stop(self.cancellation)

    def abort(self, reason: str) -> None:
        super().abort(reason)
        if not self.settled:
            self._cancel_borrowers()

    def _leave_queue(self) -> None:
        if self._is_queued:
            self._is_queued = False
            super().start()

    def _abandon_blocks_of(self, task: object) -> None:
        """End the blocks that a suspended generator entered in the task, which now waits here."""
        for borrower in list(self.borrowers.values()):
            borrower._abandon_blocks_of(task)
            if borrower.body is task:
                borrower.body = None
                borrower.dismiss()
                borrower.advance()

    def _is_ready(self) -> bool:
        return self.closed or (self.opened and not self.stopping)

    def _end_body(self) -> None:
        if self.borrowers and (task := asyncio.current_task(self.loop)):
            self._abandon_blocks_of(task)
        from_body = self.failures and self.failures[-1].phase == "body"
        self.stop(self.failures[-1].exception if from_body else None)
        self.advance()

    def _raise(self, found: list[Failure], cancellations: list[BaseException]) -> None:
        self._delivered = len(self.failures)
        if found or cancellations:
            raised = conclude(self, found, next(iter(cancellations), None))
            try:
                if not any(f.phase == "body" and f.exception is raised for f in found):
                    raise raised
            finally:
                found.clear()
                raised = None  # type: ignore[assignment]

    def _on_computed(self) -> Awaitable[None] | None:
        if self.mode == "execute":
            self.stop(None)
            return None
        self._collect_results()
        self.opened = True
        self.emit(RunOpened)
        self._waiters.wake()
        if self.mode == "block":
            return None
        if self.lender:
            self.lender.wake()
            if self.lender.stopping:
                self.dismiss()
        # Staying alive is how a scope learns that its loop is ending.
        return self.until_closed()

    def _is_in_use(self) -> bool:
        return bool(self.body or self.borrowers)

    def _on_stop(self) -> None:
        self._leave_queue()
        if self.listeners:
            self.emit(RunStopping, self.error)
        if self.body and self.error is not None and not self._cancelled_body:
            self._cancel_body(self.body)
        if self.borrowers:
            if self.error is None or self.error is self.cancellation:
                for borrower in list(self.borrowers.values()):
                    if borrower.is_idle():
                        borrower.dismiss()
            else:
                self._cancel_borrowers()

    def _cancel_borrowers(self) -> None:
        for borrower in list(self.borrowers.values()):
            borrower.abort("the enclosing scope was aborted")

    def _cancel_body(self, body: "asyncio.Task[Any]") -> None:
        # A block that was entered by hand, or in a generator, can outlive its task.
        self._cancelled_body = True
        body.cancel()
        body.add_done_callback(self._forget_body)

    def _forget_body(self, _task: object) -> None:
        self.body = None
        self.advance()

    def _collect_results(self) -> None:
        for name, slot in self.program.output_slots:
            if self.values[slot] is not UNSET:
                self.results[name] = self.values[slot]

    def _on_close(self) -> None:
        if not self.opened:
            self._collect_results()
        del live.runs[self.number]
        if self._unguard_body:
            self._unguard_body()
        if self.listeners:
            failed = self.failures[0].exception if self.failures else None
            self.emit(RunEnded, failed if self.error is None else self.error)
        if len(self.failures) > self._delivered and not self._callers:
            unheard = conclude(self, self.failures[self._delivered :], None)
            _log.error("A scope ended with failures while nobody awaited it.", exc_info=unheard)
        self._waiters.wake()
        if self.lender:
            del self.lender.borrowers[self.number]
            self.lender.wake()
            self.lender.advance()
