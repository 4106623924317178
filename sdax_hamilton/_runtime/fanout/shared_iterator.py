"""A sync source that any task of its fan-out may read."""

import asyncio
from collections.abc import Iterator
from contextvars import copy_context
from time import perf_counter
from typing import Any

from sdax_hamilton._runtime.call.timeouts import END
from sdax_hamilton._runtime.inline_time import this_thread
from sdax_hamilton._runtime.user_code import calls_user_code
from sdax_hamilton._runtime.waiting import SLICE


class SharedIterator:
    """Whichever task reads it, the source's code runs in one context of its own.

    Only the pass's own task can end the fan-out, fail it or start another item. So any other task
    that meets the end, an error or a value that it cannot take *puts that back* for the pass.
    """

    __slots__ = ("_inline_time", "_items", "_put_back", "context", "is_free", "read_at", "seconds")

    def __init__(self, items: Iterator[Any]) -> None:
        self._items = items
        self._inline_time = this_thread.inline_time
        self._put_back: list[tuple[Any, BaseException | None]] = []
        self.context = copy_context()
        self.is_free = True
        """False during a read, and while something is put back."""
        self.seconds = 0.0
        """How long the last read took."""
        self.read_at = 0.0
        """When it ended, by `perf_counter`."""

    @calls_user_code
    def read(self) -> Any:
        """The next value, or `END`. The iterator must be free."""
        self.is_free, began = False, perf_counter()
        try:
            return self.context.run(next, self._items, END)
        finally:
            self.is_free, self.read_at = True, perf_counter()
            self.seconds = self.read_at - began
            self._inline_time.seconds += self.seconds

    def put_back(self, value: Any = END, error: BaseException | None = None) -> None:
        """Have `next` give that value, or raise that error."""
        self._put_back.append((value, error))
        self.is_free = False

    async def next(self) -> Any:
        """What was put back, or else a new value."""
        # A source that calls `execute_sync` in a notebook lets the loop run during its read.
        while not (self.is_free or self._put_back):
            await asyncio.sleep(SLICE)
        return self.take_back() if self._put_back else self.read()

    def take_back(self) -> Any:
        """Give or raise what was put back, if anything was."""
        value, error = self._put_back.pop() if self._put_back else (END, None)
        self.is_free = True
        if error is None:
            return value
        try:
            raise error
        finally:
            del error  # Its traceback holds this frame.
