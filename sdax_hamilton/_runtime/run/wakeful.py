"""Keeps the main thread's loop from sleeping through the stop button.

Python runs a signal's handler only when the main thread runs. On Windows nothing interrupts the
wait of a selector loop, which is the kind that a kernel has, so the handler would wait for the next
timer or message. A wake-up descriptor would do too, but there is only one for the whole process,
and forked children inherit it.
"""

import asyncio
import contextvars
import weakref
from collections.abc import Callable

_SECONDS = 0.1
_kept_awake: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()


def keep_awake(is_needed: Callable[[], bool]) -> None:
    """Wake the running loop ten times a second, for as long as that is needed."""
    loop = asyncio.get_running_loop()
    if loop not in _kept_awake:
        _kept_awake.add(loop)
        # In an empty context, so that the timer keeps nothing of the caller's alive.
        loop.call_later(_SECONDS, _wake, loop, is_needed, context=contextvars.Context())


def _wake(loop: asyncio.AbstractEventLoop, is_needed: Callable[[], bool]) -> None:
    _kept_awake.discard(loop)
    if is_needed():
        keep_awake(is_needed)
