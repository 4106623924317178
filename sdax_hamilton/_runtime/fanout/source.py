"""Reads the items of a `Parallelizable` node, and closes its generator."""

import asyncio
import inspect
from collections.abc import AsyncIterable, Iterable, Sequence
from functools import partial
from typing import Any

from sdax_hamilton._graph.model import Function
from sdax_hamilton._runtime.call.executors import OwnThread
from sdax_hamilton._runtime.call.step import Step
from sdax_hamilton._runtime.call.timeouts import call_within
from sdax_hamilton._runtime.user_code import calls_user_code
from sdax_hamilton.errors import leaves

END = object()


class Source:
    """One pass. A threaded source stays on one thread, as a database cursor must."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._name = step.node.name
        self._thread = OwnThread(self._name) if step.node.policy.executor else None
        self._items: Any = None
        self._clock = asyncio.get_running_loop().time
        self._seconds = 0.0
        self.is_exhausted = False

    def take_seconds(self) -> float:
        """For how long the node's own code has run since this was last asked."""
        seconds, self._seconds = self._seconds, 0.0
        return seconds

    async def open(self, arguments: Sequence[Any]) -> None:
        """Call the node."""
        given = await self._call(self._step.function, *arguments)
        if isinstance(given, AsyncIterable) and not self._thread:
            self._items = aiter(given)
            self._pull: Function = _next_of_async
        elif isinstance(given, Iterable):
            self._items, self._pull = await self._call(iter, given), next
        else:
            raise TypeError(
                f"Node {self._name!r} is Parallelizable but gave a {type(given).__name__}. "
                "Yield its items, or return an iterable of them."
            )

    async def next(self) -> Any:
        """The next item, or `END`."""
        value = await self._call(self._pull, self._items, END)
        self.is_exhausted = value is END
        return value

    def is_suspended(self) -> bool:
        """Whether it is an async generator that has not finished."""
        return inspect.isasyncgen(self._items) and self._items.ag_frame is not None

    async def explain(self, cancellation: BaseException) -> None:
        """Raise a cancellation at the generator's `yield`, to learn what is behind it.

        A timeout or task group around the `yield` cancels our task, as that is the one it was
        entered in. It raises the real error only when the cancellation passes through it.
        """
        await self._items.athrow(cancellation)

    async def close(self) -> None:
        """Run the generator's cleanup, if it has not finished."""
        items, self._items = self._items, None
        try:
            if inspect.isasyncgen(items):
                await items.aclose()
            elif inspect.isgenerator(items):
                await self._call(items.close)
        except BaseExceptionGroup as group:
            # A task group around the `yield` wraps the GeneratorExit that closes it.
            if not all(isinstance(leaf, GeneratorExit) for leaf in leaves(group)):
                raise group.split(GeneratorExit)[1] or group from None
        finally:
            if self._thread:
                self._thread.end()

    async def _call(self, function: Function, *arguments: Any) -> Any:
        timeout, began = self._step.node.policy.timeout, self._clock()
        try:
            if self._thread:
                return await self._thread.call("Node", timeout, partial(function, *arguments))
            return await call_within(timeout, "Node", self._name, function, arguments)
        finally:
            self._seconds += self._clock() - began


@calls_user_code
async def _next_of_async(items: Any, default: object) -> Any:
    """`anext`, as a coroutine."""
    return await anext(items, default)
