"""Calls a user's function on the loop, under a timeout.

We do not use SDAX's timeouts, because on Python 3.11 they move the call to another task.
"""

import asyncio
import logging
from types import CoroutineType
from typing import Any

from sdax_hamilton._graph.model import Function
from sdax_hamilton._runtime.call.step import Arguments
from sdax_hamilton._runtime.user_code import calls_user_code
from sdax_hamilton.errors import failures

_log = logging.getLogger("sdax_hamilton")


@calls_user_code
async def call_within(
    timeout: float | None, kind: str, name: str, call: Function, arguments: Arguments
) -> Any:
    """Call, and await the result if it is a coroutine, all in the current task."""
    if timeout is None:
        value = call(*arguments)
        return await value if type(value) is CoroutineType else value
    clock = asyncio.get_running_loop().time
    started = clock()
    value = call(*arguments)
    if type(value) is CoroutineType:
        deadline = asyncio.timeout_at(started + timeout)
        try:
            async with deadline:
                value = await value
        except TimeoutError as error:
            if not (deadline.expired() and isinstance(error.__context__, asyncio.CancelledError)):
                raise
            # The cancellation's frames show where the call was waiting.
            raise timed_out(kind, name, timeout).with_traceback(
                error.__context__.__traceback__
            ) from _failed_meanwhile(error.__context__)
        finally:
            # Break a reference cycle: this frame, the deadline, its task, the exception.
            del deadline
    if (took := clock() - started) > timeout:
        _log.warning(
            "%s %r took %.3g s, past its timeout of %g s, and could not be cancelled. "
            "Its result is kept.",
            *(kind, name, took, timeout),
        )
    return value


def _failed_meanwhile(cancellation: BaseException) -> BaseException | None:
    """What failed as the cancellation went through a plan that the call was running."""
    hidden = failures(cancellation)
    return BaseExceptionGroup("a nested run also failed", hidden) if hidden else None


def timed_out(kind: str, name: str, timeout: float) -> TimeoutError:
    """The error for a call that passed its timeout."""
    return TimeoutError(f"{kind} {name!r} timed out after {timeout:g} s.")
