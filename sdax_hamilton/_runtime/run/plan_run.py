"""One call of a plan: a run that has callers, and may have a block, a lender and borrowers."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from typing import Any, Literal

from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.baseline import Baseline
from sdax_hamilton._runtime.run.block import Block
from sdax_hamilton._runtime.run.borrowers import Borrowers
from sdax_hamilton._runtime.run.callers import Callers
from sdax_hamilton._runtime.run.program import Program
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import current_mark, spawn
from sdax_hamilton._runtime.slow_waits import slow_waits
from sdax_hamilton.errors import Failure, serials
from sdax_hamilton.events import Observer, RunEnded, RunOpened, RunStarted, RunStopping

_log = logging.getLogger("sdax_hamilton")

Mode = Literal["execute", "block", "scope", "workspace"]
"""`plan.execute()`, `async with plan.open()`, `await plan.open()`, or a workspace's keeper."""


class PlanRun(Run):
    """Tells its parts of each change of phase."""

    opened = False
    """Whether it ever reached `OPEN`."""
    block: Block | None = None
    baseline: Baseline | None = None
    """Set if it will stay open, and so may lend."""
    lender: "PlanRun | None" = None
    after_close: Callable[["PlanRun"], None] | None = None
    owner_task: "asyncio.Task[Any] | None" = None
    """The task that started it, until it has closed."""
    _unguard_block: Callable[[], None] | None = None
    _end_of_watch: "asyncio.Future[None] | None" = None

    def __init__(
        self, program: Program, values: list[Any], listeners: list[Observer], mode: Mode
    ) -> None:
        Run.__init__(self, program, values, next(serials), listeners)
        self.selection = program.selection
        self.mode, self.stays_open = mode, mode != "execute"
        self.thread = threading.current_thread()
        self.started_in = current_mark()
        self.results: dict[str, Any] = {}
        """The outputs that finished, once no node is running."""
        self.callers = Callers(self.loop)
        self.borrowers = Borrowers()

    def start_and_wait(self) -> Awaitable[None]:
        """Start, and wait as the run's owner until it is open or has closed."""
        return self.callers.wait(self, self._is_ready, self.stop, as_owner=True, first=self.start)

    def start(self) -> None:
        live.runs[self.number] = self
        self.owner_task = asyncio.current_task(self.loop)
        for watcher in live.watchers:
            try:
                watcher(self)
            except Exception:
                _log.exception("Could not watch a run.")
        if self.listeners:
            self.emit(RunStarted, self.selection.outputs)
        Run.start(self)
        spawn(self._keep_watch(), self, "sdax-hamilton run")

    def abort(self, reason: str) -> None:
        super().abort(reason)
        if not self.settled:
            self.borrowers.abort()

    async def until_closed(self) -> None:
        """Wait for the end without taking its failures."""
        await self.callers.until(lambda: self.closed, lambda _: None)

    def plain_results(self) -> dict[str, Any]:
        owners = self.selection.owners
        return {name: value for name, value in self.results.items() if name not in owners}

    def value_of(self, name: str) -> Any:
        """An output or a held resource, by its node's name. Any other is a `KeyError`."""
        nodes = self.selection.nodes
        if owner := self.selection.owners.get(name):
            record = self.records.get(nodes[owner].label) if owner in nodes else None
            if self.closed if record is None else record.state != "held" or not record.has_value:
                raise KeyError(name)
            if record and owner == name:
                return record.raw_value
        return self.results[name]

    def release_order(self) -> Iterator[str]:
        """The nodes whose resources are held and not yet on their way out, dependents first."""
        for point, name in self.releases.staying() if self.records and not self.closed else ():
            if not any(point in points for points in self.borrowers.wanted_back):
                yield name

    # Its block.

    def enter_block(self) -> None:
        """The current task starts an `async with` block."""
        task = asyncio.current_task()
        self.block = Block(task) if task else None
        if live.guard and not self._unguard_block:
            self._unguard_block = live.guard(self)

    async def leave_block(self, error: BaseException | None) -> None:
        """The block has ended. Drain cleanup, and raise whatever must replace `error`."""
        block, self.block = self.block, None
        if block:
            error = block.leave(error)
        elif isinstance(error, GeneratorExit):
            return await self.until_closed()
        if error is not None:
            self.record([Failure(None, "body", error)])
        del error  # Its traceback will hold this frame.
        await self.callers.wait(
            self, lambda: self.closed, self.stop, as_owner=True, first=self._stop_after_block
        )

    def forget_block_of(self, task: object) -> bool:
        """Stop waiting for the block if it is that task's, and say whether it was."""
        if self.block is None or self.block.task is not task:
            return False
        self.block = None
        return True

    # As a lender or a borrower.

    def borrow_from(self, lender: "PlanRun", points: Collection[int]) -> None:
        """Keep these points of the lender's from going until this run has closed."""
        self.outer = self.lender = lender
        lender.borrowers[self] = points

    def points_going(self) -> tuple[Collection[int], ...]:
        """The parts of the release order that may no longer be borrowed."""
        return self.releases.due, *self.borrowers.wanted_back

    def is_idle(self) -> bool:
        """Whether it is an open scope that no block is using."""
        return self.mode == "scope" and self.opened and self.block is None

    def dismiss(self) -> None:
        """Abort because the lender is closing, but let runs in flight inside this one finish."""
        if not self.stopping:
            self.cancel(asyncio.CancelledError("The enclosing scope was closed."))

    def dismiss_if_idle(self) -> None:
        """A scope that was left open would keep its lender waiting for ever."""
        if self.is_idle():
            self.dismiss()

    async def _keep_watch(self) -> None:
        """A loop that ends cancels all its tasks. This one does nothing but hear of that."""
        if not (self.closed or (self.opened and self.mode == "block")):
            self._end_of_watch = asyncio.Future(loop=self.loop)
            await self._end_of_watch

    def _end_watch(self) -> None:
        if self._end_of_watch and not self._end_of_watch.done():
            self._end_of_watch.set_result(None)

    def _is_ready(self) -> bool:
        return self.opened if not self.stopping else self.closed

    def _stop_after_block(self) -> None:
        if self.borrowers and (task := asyncio.current_task(self.loop)):
            self.borrowers.abandon_blocks_of(task)
        from_block = self.failures and self.failures[-1].phase == "body"
        self.stop(self.failures[-1].exception if from_block else None)
        self.advance()

    def _on_block_task_done(self, _task: object) -> None:
        self.block = None
        self.advance()

    def _is_in_use(self) -> bool:
        return bool(self.block or self.borrowers)

    def _on_open(self) -> None:
        if self.baseline:
            self.baseline.settle()
        self.results, self.opened = self.finished_results(), True
        self.emit(RunOpened)
        self.callers.wake()
        if self.mode == "block":
            self._end_watch()
        elif self.lender:
            self.lender.callers.wake()
            if self.lender.stopping:
                self.dismiss()

    def _on_stop(self) -> None:
        if self.listeners:
            self.emit(RunStopping, self.error)
        if self.block and self.error is not None:
            self.block.cancel(self._on_block_task_done)
        if self.borrowers:
            if self.error is None or self.error is self.cancellation:
                self.borrowers.dismiss_idle()
            else:
                self.borrowers.abort()
            self.borrowers.log_if_slow(self)

    def _on_release(self) -> None:
        self.callers.wake()

    def _on_close(self) -> None:
        self._end_watch()
        if not self.opened:
            self.results = self.finished_results()
        live.runs.pop(self.number, None)  # A forked child has forgotten it.
        if self.after_close:
            self.after_close(self)
        if self.opened:
            slow_waits(self.loop).end(self)
        if self._unguard_block:
            self._unguard_block()
        if self.listeners:
            failed = self.failures[0].exception if self.failures else None
            self.emit(RunEnded, failed if self.error is None else self.error)
        self.callers.tell_of_close(self)
        self.owner_task = None
        if self.lender:
            del self.lender.borrowers[self]
            if self.lender.baseline:
                self.lender.baseline.lent_until = time.time_ns()
            self.lender.callers.wake()
            self.lender.advance()
