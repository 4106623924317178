"""Calls the user's code that acquires a resource, and the code that releases it."""

from collections.abc import Awaitable
from dataclasses import FrozenInstanceError
from functools import partial
from inspect import iscoroutinefunction
from types import CoroutineType
from typing import Any

from sdax_hamilton._graph.model import Function
from sdax_hamilton._runtime.call.executors import OwnThread, timed
from sdax_hamilton._runtime.call.step import Arguments, Step, by_position, takes_by_position
from sdax_hamilton._runtime.call.timeouts import call_within, log_overrun
from sdax_hamilton._runtime.libraries.sdax_ import Backoff
from sdax_hamilton._runtime.user_code import calls_user_code
from sdax_hamilton._types import compile_check
from sdax_hamilton.acquisition import Acquisition

_SHUTDOWN = "The shutdown of"


class Resource:
    """What all the acquisitions of one node share."""

    def __init__(self, step: Step) -> None:
        node = self.node = step.node
        assert node.cleanup is not None
        self.keywords = step.keywords
        self.timeout = step.timeout
        self.takes_by_position = takes_by_position(node, step.keywords)
        self.task_name = f"holder of {node.name}"
        self.cleanup = node.cleanup
        self.check = compile_check(node.type if node.raw_type is None else node.raw_type)
        self.is_async_manager = self.cleanup.shutdown is None and self.cleanup.is_async
        # A call is timed if it has a timeout, or may block the loop and so put off those of others.
        is_coroutine = self.is_async_manager or iscoroutinefunction(node.function)
        self.times_acquisition = bool(self.timeout or node.decorate or not is_coroutine)
        is_coroutine = self.is_async_manager or iscoroutinefunction(self.cleanup.shutdown)
        self.times_release = bool(self.cleanup.policy.timeout or not is_coroutine)
        self.backoff = (
            Backoff.processor_for(self.cleanup.policy) if self.cleanup.policy.retries else None
        )


class Handle:
    """One acquisition: it fills in the record, and keeps what the release will need."""

    __slots__ = ("_manager", "record", "resource", "thread")

    def __init__(self, resource: Resource, record: Acquisition[Any]) -> None:
        self.resource = resource
        self.record = record
        self._manager: Any = None
        self.thread: OwnThread | None = None

    def acquire(self, arguments: Arguments) -> Awaitable[Any]:
        """Call the node, so that the raw result is recorded before a decorator sees it."""
        resource, node = self.resource, self.resource.node
        call: Function = self._enter_async if resource.is_async_manager else self._acquire
        if not resource.takes_by_position:
            is_async = resource.is_async_manager or node.is_async
            call = by_position(node, resource.keywords, call, is_async)
        if self.thread:
            return self.thread.call("Node", node.policy.timeout, partial(call, *arguments))
        if not resource.times_acquisition:
            return call(*arguments)  # type: ignore[no-any-return]
        return call_within(resource.timeout, "Node", node.name, call, arguments)

    def release(self) -> Awaitable[Any]:
        """Call the shutdown, or leave the context manager."""
        node, cleanup = self.resource.node, self.resource.cleanup
        call: Function = cleanup.shutdown or (
            self._leave_async if cleanup.is_async else self._leave
        )
        if node.policy.executor:
            return self._release_on_thread(call, cleanup.policy.timeout)
        if not self.resource.times_release:
            return call(self.record)  # type: ignore[no-any-return]
        return call_within(cleanup.policy.timeout, _SHUTDOWN, node.name, call, (self.record,))

    def discard(self) -> None:
        """Let go of everything, as a traceback may keep this object alive."""
        if self.thread:
            self.thread.end()
        del self.record, self._manager, self.thread

    @calls_user_code
    def _acquire(self, /, *args: Any, **kwargs: Any) -> Any:
        self.record._state = "acquiring"
        value = self.resource.node.function(*args, **kwargs)
        if type(value) is CoroutineType:
            return self._note_when_done(value)
        if self.resource.cleanup.shutdown is None:
            manager, value = value, value.__enter__()
            self._manager = manager
        return self._note(value)

    @calls_user_code
    async def _enter_async(self, /, *args: Any, **kwargs: Any) -> Any:
        self.record._state = "acquiring"
        manager = self.resource.node.function(*args, **kwargs)
        value = await manager.__aenter__()
        self._manager = manager
        return self._note(value)

    @calls_user_code
    async def _note_when_done(self, coroutine: Awaitable[Any]) -> Any:
        return self._note(await coroutine)

    def _note(self, value: Any) -> Any:
        record = self.record
        record._raw, record._has_value = value, True
        check = self.resource.check
        record._is_valid = type(value) is check.exact or check.fits(value)
        return value

    def _leave(self, record: Acquisition[Any]) -> None:
        if self._manager is not None:
            with Thrown(record.error) as thrown:
                self._manager.__exit__(*thrown)

    async def _leave_async(self, record: Acquisition[Any]) -> None:
        if self._manager is not None:
            with Thrown(record.error) as thrown:
                await self._manager.__aexit__(*thrown)

    async def _release_on_thread(self, call: Function, timeout: float | None) -> Any:
        """One that succeeds late has succeeded. To repeat it, or to report it, would be untrue."""
        name = self.resource.node.name
        self.thread = self.thread or OwnThread(name)
        release = partial(timed, partial(call, self.record))
        returned, took = await self.thread.call(_SHUTDOWN, None, release)
        if timeout is not None and took > timeout:
            log_overrun(_SHUTDOWN, name, took, timeout)
        return returned


class Thrown:
    """The arguments of `__exit__` for the run's error, whose traceback is restored afterwards.

    Every context manager of the run gets the same exception, and each would add its frames to it.
    """

    def __init__(self, error: BaseException | None) -> None:
        self._error = error
        self._traceback = None if error is None else error.__traceback__

    def __enter__(self) -> tuple[object, object, object]:
        return None if self._error is None else type(self._error), self._error, self._traceback

    def __exit__(self, _type: object, raised: BaseException | None, _frames: object) -> bool:
        if self._error is not None:
            self._error.with_traceback(self._traceback)
        # contextlib resets the traceback too, in a way that a frozen dataclass refuses.
        return isinstance(raised, FrozenInstanceError) and "__traceback__" in str(raised)
