"""Calls a user's function on the loop, under a timeout.

We do not use SDAX's timeouts, because on Python 3.11 they move the call to another task.
"""

import asyncio
import logging
from time import perf_counter
from types import CoroutineType
from typing import Any

from sdax_hamilton._graph.model import Function
from sdax_hamilton._runtime.call.step import Arguments
from sdax_hamilton._runtime.inline_time import this_thread
from sdax_hamilton._runtime.user_code import calls_user_code
from sdax_hamilton._runtime.waiting import SLICE
from sdax_hamilton.errors import failures

_log = logging.getLogger("sdax_hamilton")

END = object()
"""Stands for the element after an iterator's last."""


@calls_user_code
async def call_within(
    timeout: float | None, kind: str, name: str, call: Function, arguments: Arguments
) -> Any:
    """Call, and await the result if it is a coroutine, all in the current task."""
    started, value = perf_counter(), None
    due = 0 if timeout is None else asyncio.get_running_loop().time() + timeout
    try:
        value = call(*arguments)
    finally:
        if type(value) is not CoroutineType:
            this_thread.inline_time.seconds += perf_counter() - started
    if timeout is None:
        return await value if type(value) is CoroutineType else value
    took = perf_counter() - started
    if type(value) is CoroutineType:
        deadline = _Deadline(due)
        try:
            async with deadline.timeout:
                value = await value
        except TimeoutError as error:
            is_ours = deadline.timeout.expired()
            if not (is_ours and isinstance(error.__context__, asyncio.CancelledError)):
                raise
            # The cancellation's frames show where the call was waiting.
            raise timed_out(kind, name, timeout).with_traceback(
                error.__context__.__traceback__
            ) from _failed_meanwhile(error.__context__)
        finally:
            took = timeout + deadline.end()
            # Break a reference cycle: this frame, the deadline, its task, the exception.
            del deadline
    if took > timeout:
        log_overrun(kind, name, took, timeout)
    return value


def log_overrun(kind: str, name: str, took: float, timeout: float) -> None:
    """A call has ended well, but late."""
    _log.warning(
        "%s %r took %.3g s, past its timeout of %g s, and could not be cancelled. "
        "Its result is kept.",
        *(kind, name, took, timeout),
    )


@calls_user_code
async def next_element(elements: Any, default: object) -> Any:
    """`anext`, as a coroutine."""
    return await anext(elements, default)


class _Deadline:
    """A timeout that is put off by the time for which sync calls block the loop."""

    def __init__(self, due: float) -> None:
        self.timeout = asyncio.timeout(None)
        self._loop = asyncio.get_running_loop()
        self._inline_time = this_thread.inline_time
        self._inline_seen = self._inline_time.seconds
        self._due = due
        self._timer = self._loop.call_at(self._due, self._fire)

    def end(self) -> float:
        """Stop the timer, and return the seconds by which the deadline has passed."""
        self._timer.cancel()
        self._put_off()
        return self._loop.time() - self._due

    def _fire(self) -> None:
        if self._put_off():
            self._timer = self._loop.call_at(self._due, self._fire)
        else:
            self.timeout.reschedule(self._loop.time())

    def _put_off(self) -> bool:
        blocked = self._inline_time.seconds - self._inline_seen
        if blocked < SLICE:  # Timers are no more exact than this anyway.
            return False
        self._inline_seen += blocked
        self._due += blocked
        return True


def _failed_meanwhile(cancellation: BaseException) -> BaseException | None:
    """What failed as the cancellation went through a plan that the call was running."""
    hidden = failures(cancellation)
    return BaseExceptionGroup("a nested run also failed", hidden) if hidden else None


def timed_out(kind: str, name: str, timeout: float) -> TimeoutError:
    """The error for a call that passed its timeout."""
    return TimeoutError(f"{kind} {name!r} timed out after {timeout:g} s.")
