"""One pass over a program: computing, perhaps staying open, stopping, releasing, closed."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from sdax_hamilton._runtime import live
from sdax_hamilton._runtime.outcome import failures_from
from sdax_hamilton._runtime.releases import Releases
from sdax_hamilton._runtime.segment import RUN_SLOT
from sdax_hamilton._runtime.waiting import GuardedTask, spawn
from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.errors import Failure, Holding
from sdax_hamilton.events import Event, Observer

if TYPE_CHECKING:
    from sdax_hamilton._runtime.attempt import Drill
    from sdax_hamilton._runtime.program import Program

_log = logging.getLogger("sdax_hamilton")


class Run:
    """What a plan's run and a fan-out's item have in common. Used only on its loop's thread.

    Every change of state is a plain method call, so no task has to stay alive to drive cleanup.
    """

    __slots__ = (
        *("__weakref__", "program", "values", "number", "listeners", "loop", "item", "drill"),
        *("computing", "stopping", "settled", "closed", "error", "cancellation", "doomed_by"),
        *(
            "unfinished",
            "failures",
            "retried",
            "records",
            "releases",
            "item_holdings",
            "on_failure",
        ),
        *("_readers", "_task", "_started", "may_start_eagerly"),
    )

    def __init__(
        self, program: "Program", values: list[Any], number: int, listeners: list[Observer]
    ) -> None:
        self.program = program
        self.values = values
        self.number = number
        self.listeners = listeners
        self.loop = asyncio.get_running_loop()
        self.may_start_eagerly = self.loop.get_task_factory() is not None
        """SDAX starts a task from the one before it, so eager tasks would nest without end."""
        self.item: tuple[int, ...] = ()
        self.drill: Drill | None = None
        self.computing = True
        """Until every node has finished or unwound."""
        self.stopping = False
        self.settled = False
        """Cleanup has started, so `error` no longer changes."""
        self.closed = False
        self.error: BaseException | None = None
        self.cancellation: BaseException | None = None
        self.doomed_by: BaseException | None = None
        """What the resources get as their `error` even if the run ends well."""
        self.unfinished = program.segment_count
        self.failures: list[Failure] = []
        self.retried: dict[str, tuple[BaseException, ...]] = {}
        self.records: dict[str, Acquisition[Any]] = {}
        self.item_holdings: list[Holding] = []
        self.on_failure: list[Callable[[BaseException], None]] = []
        """How each fan-out under way hears at once that this run is failing."""
        self._readers = program.readers.copy()
        self._task: GuardedTask | None = None
        self._started = False
        if program.labels:
            self.records = {label: Acquisition(label) for label in program.labels}
            self.releases = Releases(self)

    def start(self) -> None:
        """Have SDAX run the program, in a task of its own."""
        self.values[RUN_SLOT] = self
        self._task = spawn(self._compute(), self, "sdax-hamilton run")

    def stop(self, error: BaseException | None) -> None:
        """Begin to end, with the error as the verdict unless there is one already."""
        if self.settled or self.error is not None or (self.stopping and error is None):
            return
        was_stopping, self.stopping, self.error = self.stopping, True, error
        # With the loop not running, it is ending, and has cancelled the segments itself.
        is_live = self.computing and self._started and self.loop.is_running()
        if self._task and is_live and not was_stopping:
            self._task.interrupt()
        if error is not None:
            for stop_items in self.on_failure:
                stop_items(error)
        self._on_stop()
        self.advance()

    def abort(self, reason: str) -> None:
        """End as a cancellation does."""
        if self.cancellation is None and not self.closed:
            self.cancellation = asyncio.CancelledError(f"The run was aborted: {reason}.")
            self.stop(self.cancellation)

    def fail(
        self,
        node: str,
        error: BaseException,
        inputs: Mapping[str, Any] | None = None,
        earlier: tuple[BaseException, ...] = (),
    ) -> list[Failure]:
        """Record a node's failure, and stop."""
        found = failures_from(error, node, "run", inputs or {}, self.item, earlier)
        self.failures += found
        self.stop(found[0].exception)
        return found

    def doom(self, error: BaseException) -> None:
        """Carry on, but let nothing commit."""
        if self.doomed_by is None:
            self.doomed_by = error

    def advance(self) -> None:
        """Start cleanup, if nothing uses the resources any more."""
        if self.stopping and not (self.settled or self.computing or self._is_in_use()):
            self.settled = True
            if self.program.labels:
                self.releases.start(None, self.doomed_by if self.error is None else self.error)
            self.after_release()

    def after_release(self) -> None:
        """Close, if that was the last release."""
        if not self.settled:
            self.wake()
        elif not self.program.labels or self.releases.complete:
            self.closed = True
            self._on_close()
            self.values.clear()
            self.retried.clear()
            self._task = None
            if self.program.labels:
                self.releases.forget()

    def wake(self) -> None:
        """Have whoever waits on this run look again."""

    def earlier_attempts(self, name: str) -> tuple[BaseException, ...]:
        """What the node's attempts so far have raised."""
        return self.retried.get(name, ())

    def count_reads(self, slots: Iterable[int]) -> None:
        """A segment is done with these values: drop those that no other needs."""
        readers = self._readers
        for slot in slots:
            readers[slot] -= 1
            if not readers[slot]:
                self.values[slot] = None

    def holdings(self) -> tuple[Holding, ...]:
        """The state of each resource, for a report."""
        own = (Holding(label, record.state, self.item) for label, record in self.records.items())
        return (*own, *self.item_holdings)

    def emit(self, kind: Callable[..., Event], *details: object) -> None:
        """Tell the listeners, if there are any. One that fails changes nothing."""
        if self.listeners:
            event = kind(self.number, self.loop.time(), self.item, *details)
            for listener in self.listeners:
                try:
                    listener(event)
                except (KeyboardInterrupt, SystemExit) as interrupt:
                    self._pass_on(interrupt)
                except BaseException:
                    _log.exception("Observer %r failed on %s.", listener, type(event).__name__)

    def _forget_failures(self) -> None:
        # Their tracebacks lead back here, and the cycle would keep every value alive.
        self.failures, self.records = [], {}
        self.error = self.cancellation = self.doomed_by = None

    def _pass_on(self, interrupt: BaseException) -> None:
        """Ctrl-C can land in an observer as well as in a node."""
        if not any(type(each.exception) is type(interrupt) for each in self.failures):
            self.fail("(observer)", interrupt)

    async def _compute(self) -> None:
        self._started = True
        live.mark_inside(self, holding=False)
        try:
            if not self.stopping:
                await self.program.processor.process(self)
        except asyncio.CancelledError as ours:
            # In older Pythons, a task group's frame keeps this exception in a cycle.
            ours.with_traceback(None)
        except (Exception, BaseExceptionGroup) as error:
            self.fail("(unknown)", error)
        except (KeyboardInterrupt, SystemExit) as from_signal:
            # If it ended one of SDAX's tasks, it has stopped the loop, whose end aborted the run.
            if self.cancellation is None:
                self.fail("(unknown)", from_signal)
        self.computing = False
        if self.unfinished and not self.stopping:
            self.fail("(unknown)", asyncio.CancelledError("A node cancelled its own task."))
        if self.stopping:
            self.advance()
        elif (lingering := self._on_computed()) is not None:
            await lingering

    def _on_computed(self) -> Any:
        """Every node has succeeded. May return something for the run's task to await."""
        self.stop(None)

    def _is_in_use(self) -> bool:
        return False

    def _on_stop(self) -> None:
        """The run has begun to stop, or an ending that was a success has become a failure."""

    def _on_close(self) -> None:
        """Cleanup has drained. The values are dropped next."""
