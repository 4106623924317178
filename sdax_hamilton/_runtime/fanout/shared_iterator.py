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

    Only the sweep's own task can end the fan-out, fail it or start another item. So any other task
    that meets the end, an error or a value that it cannot take *puts that back* for the sweep.
    """

    def __init__(self, items: Iterator[Any]) -> None:
        self._items = items
        self._inline_time = this_thread.inline_time
        self._values_put_back: list[Any] = []
        self._errors_put_back: list[BaseException] = []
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

    def put_back(self, value: Any) -> None:
        """Have `next` give this."""
        self._values_put_back.append(value)
        self.is_free = False

    def put_back_error(self, error: BaseException) -> None:
        """Have `next` raise this."""
        self._errors_put_back.append(error)
        self.is_free = False

    async def next(self) -> Any:
        """What was put back, or else a new value."""
        # A source that calls `execute_sync` in a notebook lets the loop run during its read.
        while not (self.is_free or self._values_put_back or self._errors_put_back):
            await asyncio.sleep(SLICE)
        self.raise_error_put_back()
        self.is_free = True
        return self._values_put_back.pop() if self._values_put_back else self.read()

    def raise_error_put_back(self) -> None:
        """If there is one."""
        if self._errors_put_back:
            raise self._errors_put_back.pop()
