"""The task in which one attempt at a resource is acquired, held and released."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

from sdax_hamilton._runtime.attempt import attempt
from sdax_hamilton._runtime.live import mark_inside
from sdax_hamilton._runtime.resource import Handle
from sdax_hamilton._runtime.segment import SLICE, give_way
from sdax_hamilton._runtime.shutdown_attempts import attempt_release
from sdax_hamilton._runtime.step import Step
from sdax_hamilton._runtime.waiting import Again, Halt, Waiters, spawn
from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.errors import Failure, leaves
from sdax_hamilton.events import Acquired

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run import Run


async def acquire(run: "Run", step: Step, _arguments: Sequence[Any]) -> Any:
    """Make one attempt in a new holder, and wait until that has ended or unwound."""
    holder = Holder(run, step, perf_counter() + SLICE)
    await holder.waiters.until(holder.has_answered, holder.interrupt)
    if holder.retry_after is not None:
        raise Again(holder.retry_after)
    if not holder.succeeded:
        raise Halt
    return run.values[step.slot]


class Holder:
    """Acquires, waits for its turn and releases, all in one task and one context."""

    __slots__ = (
        *("succeeded", "retry_after", "waiters", "_run", "_name", "_handle", "_before", "_task"),
        *("_answered", "_has_turn", "_interrupted", "_collapse"),
    )

    def __init__(self, run: "Run", step: Step, pause_at: float) -> None:
        assert step.resource is not None
        self._run = run
        self._name = step.node.name
        self._handle = Handle(step.resource, run.records[step.node.label], run.drill)
        self._before = Holder(run, step.before, pause_at) if step.before else None
        self.succeeded = False
        """The attempt gave a value, which is in the step's slot."""
        self.retry_after: float | None = None
        self._answered = self._has_turn = self._interrupted = False
        self._collapse: Failure | None = None
        self.waiters = Waiters(run.loop)
        self._task = spawn(self._live(step, pause_at), run, step.resource.task_name)

    def has_answered(self) -> bool:
        """Whether the attempt is over."""
        return self._answered

    def interrupt(self, cause: object) -> None:
        """Cancel the acquisition that is under way, if any: this one, or one before it."""
        if self._before:
            self._before.interrupt(cause)
        elif not self._answered and self.retry_after is None and self._task.exposed:
            self._interrupted = True
            self._task.interrupt()

    def give_turn(self, reason: BaseException | None) -> None:
        """Release now. `reason` becomes the record's `error`."""
        self._handle.record._error = reason
        self._has_turn = True
        self.waiters.wake()

    async def _live(self, step: Step, pause_at: float) -> None:
        run, handle = self._run, self._handle
        found: list[Failure] = []
        try:
            if self._before and not await self._before._hand_over(pause_at):
                return
            self._before = None
            self._task.exposed = True
            mark_inside(run, holding=True)
            try:
                call = handle.acquiring_call(step.keywords)
                run.values[step.slot] = await attempt(run, step, step.fetch(run.values), call)
                self.succeeded = True
            except Again as again:
                self.retry_after = again.wait
            except asyncio.CancelledError:
                pass
            if self._interrupted:
                self._task.uncancel()
            if handle.record._state == "pending":
                return
            self._hold(handle.record)
            if self.retry_after is None:
                run.releases.holders[self._name] = self
                self._answer()
                await self.waiters.until(lambda: self._has_turn, self._on_cancelled_while_held)
            else:
                handle.record._error = next(leaves(run.earlier_attempts(self._name)[-1]))
            handle.record._state = "releasing"
            run.releases.timing.begin(run.loop, self, self._name)
            await attempt_release(run, handle, found)
            run.releases.timing.end(self)
            self._after_release(handle.record, found)
        finally:
            found.clear()
            handle.discard()
            self._answer()
            del self._task

    async def _hand_over(self, pause_at: float) -> bool:
        """Wait, in the next holder's task, for this attempt. Say whether it succeeded."""
        if not self._answered:
            await self.waiters.until(self.has_answered, lambda _: None)
        if perf_counter() > pause_at:
            await give_way(self._run)
        return self.succeeded

    def _answer(self) -> None:
        self._answered = True
        self.waiters.wake()

    def _hold(self, record: Acquisition[Any]) -> None:
        record._state = "held"
        if self._run.listeners:
            value_type = type(record._raw) if record.has_value else None
            self._run.emit(Acquired, self._name, value_type, record.is_valid)

    def _on_cancelled_while_held(self, _cancellation: object) -> None:
        if self._run.error is None and not self._run.settled:
            # A task group shows why only when it is left, so this stands in until then.
            cause = RuntimeError(
                f"Resource {self._name!r} failed while it was held: a task in its task group "
                "crashed, or its cancel scope or timeout fired."
            )
            (self._collapse,) = self._run.fail(self._name, cause)

    def _after_release(self, record: Acquisition[Any], found: list[Failure]) -> None:
        run, collapse, self._collapse = self._run, self._collapse, None
        if collapse and (found or run.cancellation) and collapse in run.failures:
            at = run.failures.index(collapse)
            run.failures[at : at + 1] = [replace(each, phase="run", inputs={}) for each in found]
            found = []
        run.failures += found
        record._state = "release failed" if found else "released"
        if found:
            run.releases.blame(self._name, found[0].exception)
        if self.retry_after is None:
            run.releases.finish(self._name)
        elif found:
            *earlier, last = run.earlier_attempts(self._name)
            run.fail(self._name, last, earlier=tuple(earlier))
            self.retry_after = None
        else:
            run.records[record._name] = Acquisition(record._name)
