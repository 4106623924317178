"""The task in which one attempt at a resource is acquired, held and released.

Why a task of its own? A task group, a cancel scope or a context variable must be left in the task
that entered it. The job that asks for the resource ends long before the release, and the
caller's task may too, as a notebook cell's does. So the segment starts a holder, and waits only for
its answer:

    segment:  start a holder ... wait ... go on with the value
    holder:          acquire ... answer ... wait until the `ReleaseQueue` says so ... release

An acquisition that failed or was cancelled waits and is released like any other, since it may have
got halfway. One that will be retried is released at once instead, and answers only afterwards.
"""

from asyncio import CancelledError
from collections.abc import Awaitable
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any

from sdax_hamilton._runtime.call.executors import OwnThread
from sdax_hamilton._runtime.call.failing import handle_failure
from sdax_hamilton._runtime.call.step import Arguments, Around, Call, Step
from sdax_hamilton._runtime.connections.layers import turn_for_cleanup
from sdax_hamilton._runtime.connections.writes import note_endings
from sdax_hamilton._runtime.libraries.sdax_ import Again, Halt
from sdax_hamilton._runtime.resources.handle import Handle, Resource
from sdax_hamilton._runtime.resources.origins import note_origin
from sdax_hamilton._runtime.resources.release import release
from sdax_hamilton._runtime.resources.streams import Streams
from sdax_hamilton._runtime.resources.threads import Threads, thread_for
from sdax_hamilton._runtime.run.program import UNSET
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import mark_inside, spawn
from sdax_hamilton._runtime.variables import Settings, apply, settings_since
from sdax_hamilton._runtime.waiting import Waiters
from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.errors import Failure, leaves
from sdax_hamilton.events import Acquired, AttemptQueued


def hold(step: Step) -> Around | None:
    """The layer that moves the rest of a resource's call into a new holder."""
    return partial(_call_in_holder, Resource(step)) if step.node.cleanup else None


def acquire(step: Step, run: Run, arguments: Arguments) -> Awaitable[Any]:
    """The centre of a resource's layers: call its function, and fill in its record."""
    name = step.node.name
    # Only a cached node asks for it: one of this plan, or of a plan that borrows from this one.
    if run.program.uses_cache or run.stays_open:
        note_origin(run, step, arguments)
    holder: Any = run.releases.holders[name]
    handle: Handle = holder.handle
    if step.node.policy.executor:
        handle.thread = run.part(Threads).by_name[name] = thread_for(run, step) or OwnThread(name)
    return handle.acquire(arguments)


def count_as_started(run: Run, step: Step) -> None:
    """Have a resource released although a layer has kept its function from being called."""
    run.records[step.node.label]._state = "acquiring"


async def _call_in_holder(
    resource: Resource, step: Step, inner: Call, run: Run, arguments: Arguments
) -> Any:
    holder = Holder(run, step, Handle(resource, run.records[step.node.label]), inner)
    try:
        await holder.next_wake()
    except CancelledError:
        await holder.interrupt()
    if holder.retry_after is not None:
        raise Again(holder.retry_after)
    if run.values[step.slot] is UNSET:
        raise Halt
    if holder.settings:
        apply(holder.settings)
    return run.values[step.slot]


class Holder(Waiters):
    """Acquires, waits and releases, all in one task and one context."""

    __slots__ = (
        "_answered",
        "_has_place",
        "_interrupted",
        "_may_release",
        "_name",
        "_run",
        "_stand_in",
        "_task",
        "handle",
        "retry_after",
        "settings",
    )

    def __init__(self, run: Run, step: Step, handle: Handle, inner: Call) -> None:
        Waiters.__init__(self, run.loop)
        self.handle = handle
        self.retry_after: float | None = None
        self.settings: Settings | None = None
        """The context variables that the acquisition set, for its consumers to see."""
        self._run = run
        self._name = step.node.name
        self._answered = self._may_release = self._interrupted = self._has_place = False
        self._stand_in: Failure | None = None
        """Recorded if the resource fails while held, until its release shows the real cause."""
        self._task = spawn(self._live(step, inner), run, handle.resource.task_name)

    async def interrupt(self) -> None:
        """Cancel the acquisition, but never a release between attempts, and wait for the answer."""
        if not self._answered and self.retry_after is None and self._task.runs_user_code:
            self._interrupted = True
            self._task.interrupt()
        await self.until(lambda: self._answered, lambda _: None)

    def let_go(self, error: BaseException | None) -> None:
        """Release now, with this as the record's `error`."""
        self.handle.record._error = error
        self._may_release = True
        self.wake()

    @property
    def is_sound(self) -> bool:
        """Whether the resource has not failed while it was held."""
        return self._stand_in is None

    def move_to(self, run: Run) -> None:
        """Belong to that run from now on. It must have enrolled this holder."""
        self._run = self._task.run = run

    async def _live(self, step: Step, inner: Call) -> None:
        run, record = self._run, self.handle.record
        found: list[Failure] = []
        self._task.runs_user_code = True
        mark_inside(run.heir or run, holding=True)
        run.releases.enrol(self._name, self)
        before, slow = copy_context(), run.slow_waits
        slow.begin(run.loop, self, Holder._describe_acquisition)
        try:
            try:
                if step.limits and not run.stopping:  # Its place is kept until the release.
                    run.emit(AttemptQueued, self._name)
                    await step.limits.enter()
                    self._has_place = True
                if not run.stopping:
                    run.values[step.slot] = await inner(run, step.fetch(run.values))
                    self.settings = settings_since(before)
            except Again as again:
                self.retry_after = again.wait
            except BaseException as error:
                run.values[step.slot] = handle_failure(run, step, error) or UNSET
            del slow.under_way[self]
            if self._interrupted:
                self._task.uncancel()
            if record._state == "pending":  # Its function was never called.
                return run.releases.withdraw(self._name)
            record._state = "held"
            if run.listeners:
                value_type = type(record._raw) if record.has_value else None
                run.emit(Acquired, self._name, value_type, record.is_valid)
            if self.retry_after is None:
                self._answered = True
                self.wake()
                try:
                    while not self._may_release:
                        await self.next_wake()
                except CancelledError:
                    await self._fail_while_held()
            else:
                run.releases.withdraw(self._name)
                record._error = next(leaves(run.earlier_attempts(self._name)[-1]))
            slow.begin(run.loop, self, Holder._describe_release)
            if step.takes_turns_on or self._run.has_part(Streams):
                await self._release_when_unused(step, found)
            else:
                await release(self._run, self.handle, found, self._task)
            self._after_release(record, found)
        finally:
            # An exception's traceback may hold this frame, which must then hold nothing else.
            slow.under_way.pop(self, None)
            if step.limits and self._has_place:
                step.limits.leave()
            self.settings = None
            del record, before, self._task
            found.clear()
            self.handle.discard()
            self._answered = True
            if self._futures:
                self.wake()

    async def _release_when_unused(self, step: Step, found: list[Failure]) -> None:
        """A step or an early release may come while streams are open, or other calls under way."""
        run, record = self._run, self.handle.record
        if run.has_part(Streams) and not run.settled:
            await run.part(Streams).close(self._name)
            record._error = run.error if record._error is None else record._error
        # A run that took this holder over has other nodes, and so may know of fewer turns.
        shared = [name for name in step.takes_turns_on if name in run.program.selection.exclusive]
        claim = await turn_for_cleanup(run, replace(step, takes_turns_on=tuple(shared)))
        try:
            await release(run, self.handle, found, self._task)
        finally:
            note_endings(claim, found[0].exception if found else record.error)
            claim.give_back()

    def _describe_acquisition(self) -> str:
        holding = self._run.holding()
        return f"Resource {self._name!r} is still waiting to be acquired after {{age}}{holding}."

    def _describe_release(self) -> str:
        return f"The release of {self._name!r} is still running after {{age}}."

    async def _fail_while_held(self) -> None:
        """The resource's own task group or timeout has cancelled this task.

        It will say why only when it is left, and that must wait for what depends on it.
        """
        if self._run.error is None and not self._run.settled:
            cause = RuntimeError(
                f"Resource {self._name!r} failed while it was held: a task in its task group "
                "crashed, or its cancel scope or timeout fired."
            )
            self._stand_in = self._run.fail(self._name, cause)
        await self.until(lambda: self._may_release, lambda _: None)

    def _after_release(self, record: Acquisition[Any], found: list[Failure]) -> None:
        run, stand_in, self._stand_in = self._run, self._stand_in, None
        if stand_in and (found or run.cancellation) and stand_in in run.failures:
            run.record([replace(each, phase="run", inputs={}) for each in found], stand_in)
            found = []
        record._end_release(has_failed=bool(found))
        if found:
            run.record(found)
            run.releases.note_failure(found[0].exception)
        if self.retry_after is None:
            run.released(self._name)
        elif found:  # The retry is called off, so the attempt's error is the node's failure.
            *earlier, last = run.earlier_attempts(self._name)
            run.set_earlier_attempts(self._name, earlier)
            run.fail(self._name, last)
            self.retry_after = None
        else:
            run.renew_record(record._name)
