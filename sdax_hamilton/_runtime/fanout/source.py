"""Reads the items of a `Parallelizable` node, and closes its generator."""

import contextlib
import inspect
from collections.abc import AsyncIterable, Awaitable, Iterable
from contextvars import copy_context
from functools import partial
from typing import Any

from sdax_hamilton._graph.model import Function
from sdax_hamilton._runtime.call.executors import OwnThread
from sdax_hamilton._runtime.call.step import Arguments, Step
from sdax_hamilton._runtime.call.timeouts import END, call_within
from sdax_hamilton._runtime.connections.layers import call_in_turn, turn_for_cleanup
from sdax_hamilton._runtime.fanout.shared_iterator import SharedIterator
from sdax_hamilton._runtime.resources.handle import Thrown
from sdax_hamilton._runtime.resources.streams import close_generator
from sdax_hamilton._runtime.resources.threads import thread_for
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.user_code import calls_user_code
from sdax_hamilton._runtime.variables import apply, settings_since
from sdax_hamilton.errors import leaves


class Source:
    """One sweep. A threaded source stays on one thread, as a database cursor must."""

    def __init__(self, step: Step, run: Run) -> None:
        self._step = step
        self._run = run
        self._name = step.node.name
        is_threaded = step.node.policy.executor is not None
        self._thread = (thread_for(run, step) or OwnThread(self._name)) if is_threaded else None
        self._items: Any = None
        self._seconds = 0.0
        self.is_exhausted = False
        self.shared: SharedIterator | None = None
        """Set by `open` if any task can read it at once: with no wait, thread or turn."""

    def take_seconds(self) -> float:
        """For how long the node's own code has run since this was last asked."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    async def open(self, arguments: Arguments) -> None:
        """Call the node."""
        before = copy_context()
        given = await self._call_in_turn(self._step.function, *arguments)
        if isinstance(given, AsyncIterable) and not self._thread:
            self._items = aiter(given)
            self._pull: Function = _next_of_async
        elif isinstance(given, Iterable):
            self._items, self._pull = await self._call_in_turn(iter, given), _next_of_sync
            # A variable that it has set by now can be reset only in this task's own context.
            is_tied = self._thread or settings_since(before)
            if not (is_tied or self._step.takes_turns_on or self._step.timeout):
                self.shared = SharedIterator(self._items)
        else:
            raise TypeError(
                f"Node {self._name!r} is Parallelizable but gave a {type(given).__name__}. "
                "Yield its items, or return an iterable of them."
            )

    async def next(self) -> Any:
        """The next item, or `END`."""
        if self.shared:
            try:
                value = await self.shared.next()
            finally:
                self._seconds += self.shared.seconds
        else:
            (value,) = await self._call_in_turn(self._pull, self._items)
        self.is_exhausted = value is END
        return value

    def is_suspended(self) -> bool:
        """Whether it is an async generator that has not finished."""
        return inspect.isasyncgen(self._items) and self._items.ag_frame is not None

    async def explain(self, cancellation: BaseException) -> None:
        """Raise a cancellation at the generator's `yield`, to learn what is behind it.

        A timeout or task group around the `yield` cancels our task, as that is the one it was
        entered in. It raises the real error only when the cancellation goes through it.
        """
        await self._items.athrow(cancellation)

    async def close(self, error: BaseException | None) -> None:
        """End the generator, if it has not finished. An `error` is first raised at its `yield`."""
        items, self._items = self._items, None
        claim = await turn_for_cleanup(self._run, self._step) if self._step.takes_turns_on else None
        try:
            if inspect.isgenerator(items) or inspect.isasyncgen(items):
                if error is not None:
                    await self._throw(items, error)
                await (
                    close_generator(items) if inspect.isasyncgen(items) else self._call(items.close)
                )
            if self.shared:
                apply(settings_since(copy_context(), self.shared.context))
        finally:
            del error
            self.shared = None
            if claim:
                claim.give_back()
            if self._thread:
                self._thread.end()

    async def _throw(self, items: Any, error: BaseException) -> None:
        """As for a context manager, passing the error on is no second failure."""
        passed_on = set(map(id, leaves(error)))
        try:
            with Thrown(error), contextlib.suppress(StopAsyncIteration):
                await (
                    items.athrow(error)
                    if inspect.isasyncgen(items)
                    else self._call(_throw, items, error)
                )
        except BaseException as raised:
            if not passed_on.issuperset(map(id, leaves(raised))):
                raise
        finally:
            del error

    def _call_in_turn(self, function: Function, *arguments: Any) -> Awaitable[Any]:
        """It holds a connection's turn only while it runs, so that its items can have theirs."""
        if not self._step.takes_turns_on:
            return self._call(function, *arguments)
        return call_in_turn(
            self._step, lambda _run, given: self._call(function, *given), self._run, arguments
        )

    async def _call(self, function: Function, *arguments: Any) -> Any:
        timeout, began = self._step.node.policy.timeout, self._run.loop.time()
        if self.shared:
            function = partial(self.shared.context.run, function)
        try:
            if self._thread:
                return await self._thread.call("Node", timeout, partial(function, *arguments))
            return await call_within(timeout, "Node", self._name, function, arguments)
        finally:
            self._seconds += self._run.loop.time() - began


# These two put the value in a tuple, or one that is a coroutine would be awaited as the call's own.


@calls_user_code
def _next_of_sync(items: Any) -> tuple[Any]:
    return (next(items, END),)


@calls_user_code
async def _next_of_async(items: Any) -> tuple[Any]:
    return (await anext(items, END),)


def _throw(generator: Any, error: BaseException) -> None:
    with contextlib.suppress(StopIteration):
        generator.throw(error)
