"""A hit that has not been read, because every node that takes it may be a hit too."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from sdax_hamilton._runtime.call.step import Arguments, Step
from sdax_hamilton._runtime.run.state import Run


class Unread:
    """Takes the place of a value in a run. Only the layers of cached nodes ever get one."""

    __slots__ = ("_lock", "_read", "digest", "value")

    value: Any

    def __init__(self, digest: bytes, read: Callable[[], Awaitable[Any]]) -> None:
        self.digest = digest
        self._read: Callable[[], Awaitable[Any]] | None = read
        self._lock: asyncio.Lock | None = None

    @property
    def is_read(self) -> bool:
        """From then on a call may change the value in place, so `digest` no longer counts."""
        return self._read is None

    async def read(self) -> Any:
        """The value. It is read once, so all who take it share it, as they would a call's."""
        self._lock = self._lock or asyncio.Lock()
        async with self._lock:
            if self._read:
                self.value = await self._read()
                self._read = None
        return self.value

    def __repr__(self) -> str:
        return "<a result that is still in the cache>"


async def read_all(step: Step, run: Run, arguments: Arguments) -> Arguments:
    """The arguments with real values only. The run gets those too, for a failure to show."""
    values = list(arguments)
    for position, value in enumerate(values):
        if type(value) is Unread:
            slot = run.program.slots[step.keywords[position]]
            values[position] = await value.read()
            if run.values[slot] is value:
                run.values[slot] = values[position]
    return values
