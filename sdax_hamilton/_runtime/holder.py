"""The task in which one attempt at a resource is acquired, held and released."""

import asyncio
import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from sdax_hamilton._graph.model import Node
from sdax_hamilton._runtime.attempt import attempt, call_within, retry_wait
from sdax_hamilton._runtime.executors import call_on_thread
from sdax_hamilton._runtime.live import mark_inside
from sdax_hamilton._runtime.outcome import failures_from
from sdax_hamilton._runtime.processor import Backoff
from sdax_hamilton._runtime.step import Step, by_position
from sdax_hamilton._runtime.waiting import Again, GuardedTask, Halt, Waiters
from sdax_hamilton._types import compile_check
from sdax_hamilton.acquisition import Acquisition
from sdax_hamilton.errors import Failure, leaves
from sdax_hamilton.events import Acquired, ReleaseEnded, ReleaseStarted

if TYPE_CHECKING:
    from sdax_hamilton._runtime.run import Run


class Resource:
    """What all the holders of one node share."""

    def __init__(self, node: Node) -> None:
        assert node.cleanup is not None
        self.node = node
        self.cleanup = node.cleanup
        self.check = compile_check(node.type if node.raw_type is None else node.raw_type)
        self.backoff = (
            Backoff.processor_for(self.cleanup.policy) if self.cleanup.policy.retries else None
        )

    async def perform(self, run: "Run", step: Step, arguments: Sequence[Any]) -> Any:
        """Make one attempt in a new holder, and wait until that has ended or unwound."""
        holder = Holder(run, self, step, arguments)
        await holder.waiters.until(holder.has_answered, holder.interrupt)
        if holder.retry_after is not None:
            raise Again(holder.retry_after)
        if holder.halted:
            raise Halt
        return holder.value


class Holder:
    """Acquires, waits for its turn and releases, all in one task and one context."""

    __slots__ = (
        "_answered",
        "_collapse",
        "_context",
        "_has_turn",
        "_interrupted",
        "_manager",
        "_resource",
        "_run",
        "_task",
        "_thread",
        "halted",
        "record",
        "retry_after",
        "value",
        "waiters",
    )

    def __init__(
        self, run: "Run", resource: Resource, step: Step, arguments: Sequence[Any]
    ) -> None:
        self._run = run
        self._resource = resource
        self._answered = self._has_turn = self._interrupted = self.halted = False
        self._manager: Any = None
        self._collapse: Failure | None = None
        self._thread: ThreadPoolExecutor | None = None
        self.retry_after: float | None = None
        self.value: Any = None
        self.record: Acquisition[Any] = run.records[resource.node.label]
        self.waiters = Waiters(run.loop)
        self._task: GuardedTask | None = GuardedTask(
            self._live(step, arguments), run, f"holder of {resource.node.name}"
        )

    def has_answered(self) -> bool:
        """Whether the attempt is over."""
        return self._answered

    def interrupt(self, _cause: object = None) -> None:
        """Cancel the acquisition, if it is under way."""
        is_acquiring = not self._answered and self.retry_after is None
        if self._task and self._task.exposed and is_acquiring:
            self._interrupted = True
            self._task.interrupt()

    def give_turn(self, reason: BaseException | None) -> None:
        """Release now. `reason` becomes the record's `error`."""
        self.record._error = reason
        self._has_turn = True
        self.waiters.wake()

    def give_up(self) -> None:
        """Cancel a release that hangs."""
        if self._task:
            self._task.interrupt()

    async def _live(self, step: Step, arguments: Sequence[Any]) -> None:
        run, node = self._run, self._resource.node
        assert self._task is not None
        self._task.exposed = True
        mark_inside(run, holding=True)
        try:
            await self._acquire(step, arguments)
            arguments = ()
            if self.record._state == "pending":
                return
            self.record._state = "held"
            if run.listeners:
                value_type = type(self.record._raw) if self.record._has_value else None
                run.emit(Acquired, node.name, value_type, self.record._is_valid)
            if self.retry_after is not None:
                await self._release_before_retry()
                return
            run.releases.holders[node.name] = self
            self._answer()
            await self.waiters.until(lambda: self._has_turn, self._on_cancelled_while_held)
            failure = await self._release()
            run.releases.finish(node.name, failure)
        finally:
            if self._thread:
                self._thread.shutdown(wait=False)
            self._task = self._manager = self._collapse = failure = None
            del self.record
            self._answer()

    def _answer(self) -> None:
        if not self._answered:
            self._answered = True
            self.waiters.wake()

    async def _acquire(self, step: Step, arguments: Sequence[Any]) -> None:
        node = self._resource.node
        waits = node.is_async or node.policy.executor or self._run.drill
        is_async = bool(waits or self._resource.cleanup.is_async or not node.decorate)
        inner = self._call_and_record if is_async else self._call_and_record_inline
        try:
            call = by_position(node, step.keywords, inner, is_async)
            self.value = await attempt(self._run, step, arguments, call)
        except Again as again:
            self.retry_after = again.wait
        except asyncio.CancelledError:
            self.halted = True
        if self._interrupted and self._task:
            self._task.uncancel()

    async def _call_and_record(self, *args: Any, **kwargs: Any) -> Any:
        node, cleanup = self._resource.node, self._resource.cleanup
        self.record._state = "acquiring"
        if self._run.drill and (fault := self._run.drill(node.name)):
            await fault()
        if node.policy.executor:
            call = partial(self._call_and_record_inline, *args, **kwargs)
            return await self._on_own_thread("Node", node.policy.timeout, call)
        if cleanup.shutdown is None and cleanup.is_async:
            manager = node.function(*args, **kwargs)
            value = await manager.__aenter__()
            self._manager = manager
            return self._note(value)
        value = self._call_and_record_inline(*args, **kwargs)
        return await value if type(value) is CoroutineType else value

    def _call_and_record_inline(self, *args: Any, **kwargs: Any) -> Any:
        self.record._state = "acquiring"
        value = self._resource.node.function(*args, **kwargs)
        if type(value) is CoroutineType:
            return self._note_when_done(value)
        if self._resource.cleanup.shutdown is None:
            manager, value = value, value.__enter__()
            self._manager = manager
        return self._note(value)

    async def _note_when_done(self, coroutine: "CoroutineType[Any, Any, Any]") -> Any:
        return self._note(await coroutine)

    def _note(self, value: Any) -> Any:
        record = self.record
        record._raw, record._has_value = value, True
        record._is_valid = self._resource.check.fits(value)
        return value

    async def _on_own_thread(
        self, kind: str, timeout: float | None, call: Callable[[], Any]
    ) -> Any:
        name = self._resource.node.name
        if self._thread is None:
            self._thread = ThreadPoolExecutor(1, thread_name_prefix=f"holder of {name}")
            self._context = contextvars.copy_context()
        return await call_on_thread(
            self._thread, self._context, call, kind, name, timeout, may_withdraw=False
        )

    def _on_cancelled_while_held(self, _cancellation: object) -> None:
        run, name = self._run, self._resource.node.name
        if run.error is None and not run.settled:
            # A task group shows why only when it is left, so this stands in until then.
            cause = RuntimeError(
                f"Resource {name!r} failed while it was held: a task in its task group crashed, "
                "or its cancel scope or timeout fired."
            )
            (self._collapse,) = run.fail(name, cause)

    async def _release_before_retry(self) -> None:
        run, node = self._run, self._resource.node
        self.record._error = next(leaves(run.earlier_attempts(node.name)[-1]))
        if (failure := await self._release()) is None:
            run.records[node.label] = Acquisition(node.label)
            return
        *earlier, last = run.earlier_attempts(node.name)
        run.fail(node.name, last, earlier=tuple(earlier))
        run.releases.blame(node.name, failure)
        self.retry_after, self.halted = None, True

    async def _release(self) -> BaseException | None:
        """Release, with retries. Records what fails, and returns the first of it."""
        run, name, record = self._run, self._resource.node.name, self.record
        record._state = "releasing"
        run.releases.begin_timing(name)
        backoff = Backoff(self._resource.backoff) if self._resource.backoff else None
        earlier: list[BaseException] = []
        found = await self._try_release(earlier, backoff)
        while found is None:
            found = await self._try_release(earlier, backoff)
        if backoff:
            pacer = backoff.end()
            pacer.add_done_callback(lambda _: self.waiters.wake())
            await self.waiters.until(pacer.done, lambda _: None)
        run.releases.end_timing(name)

        if self._collapse and (found or run.cancellation) and self._collapse in run.failures:
            at = run.failures.index(self._collapse)
            run.failures[at : at + 1] = [replace(each, phase="run", inputs={}) for each in found]
            found = []
        run.failures.extend(found)
        record._state = "release failed" if found else "released"
        return found[0].exception if found else None

    async def _try_release(
        self, earlier: list[BaseException], backoff: Backoff | None
    ) -> list[Failure] | None:
        """One attempt: its failures, or `None` once it is time for another."""
        run, name, policy = self._run, self._resource.node.name, self._resource.cleanup.policy
        number = len(earlier) + 1
        if run.listeners:
            run.emit(ReleaseStarted, name, number, self.record._error)
        raised: list[BaseException] = []
        returned = wait = None
        try:
            returned = await self._call_release()
        except BaseException as error:
            raised.append(error)
        if returned is not None:
            raised.append(
                TypeError(
                    f"The shutdown of {name!r} returned a {type(returned).__name__}, but must "
                    "return None. If it is awaitable, await it in an async shutdown."
                )
            )
        found = [each for error in raised for each in self._failures(error, earlier)]
        try:
            if found and returned is None and number <= policy.retries:
                wait = retry_wait(policy, f"the shutdown of {name!r}", number, raised[0])
        except BaseException as broken_judge:
            found += self._failures(broken_judge, earlier)
        if run.listeners:
            outcome = "retrying" if wait is not None else "failed" if found else "succeeded"
            run.emit(ReleaseEnded, name, number, outcome, found[0].exception if found else None)
        if wait is None or backoff is None:
            return found
        earlier.append(raised[0])
        try:
            await backoff.pause()
            await asyncio.sleep(wait)
        except asyncio.CancelledError:
            return found
        return None

    def _failures(self, error: BaseException, earlier: list[BaseException]) -> list[Failure]:
        reason = self.record._error
        passed_on = set() if reason is None else set(map(id, leaves(reason)))
        name, inputs = self._resource.node.name, {"acquired": self.record}
        found = failures_from(error, name, "cleanup", inputs, self._run.item, tuple(earlier))
        return [each for each in found if id(each.exception) not in passed_on]

    async def _call_release(self) -> Any:
        node, cleanup = self._resource.node, self._resource.cleanup
        call: Callable[[], Any] = (
            partial(cleanup.shutdown, self.record) if cleanup.shutdown else self._leave
        )
        timeout = cleanup.policy.timeout
        if node.policy.executor:
            return await self._on_own_thread("The shutdown of", timeout, call)
        if cleanup.shutdown is None and cleanup.is_async:
            call = self._leave_async
        return await call_within(timeout, "The shutdown of", node.name, call, ())

    def _leave(self) -> None:
        if self._manager is not None:
            with _Thrown(self.record._error) as details:
                self._manager.__exit__(*details)

    async def _leave_async(self) -> None:
        if self._manager is not None:
            with _Thrown(self.record._error) as details:
                await self._manager.__aexit__(*details)


class _Thrown:
    """Lends an error to a context manager, then takes that one's frames off its traceback."""

    def __init__(self, error: BaseException | None) -> None:
        self._error = error
        self._traceback = None if error is None else error.__traceback__

    def __enter__(self) -> tuple[object, object, object]:
        return None if self._error is None else type(self._error), self._error, self._traceback

    def __exit__(self, *_: object) -> None:
        if self._error is not None:
            self._error.with_traceback(self._traceback)
