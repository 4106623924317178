"""Aborts that were asked for from another thread, as by a click, and are not yet carried out.

Only a run's own thread may change it, so an abort has to go through its loop. But a loop that is
blocked in a node or a block does not look at its queue before it starts the next node, or commits.
So the request is also kept here, and every run looks here first at just those two moments.

It looks for any request of its loop, not only its own: the abort of a run reaches its items and
its borrowers, and it may be one of those.
"""

import asyncio
from collections.abc import Callable

pending: dict[Callable[[], object], asyncio.AbstractEventLoop] = {}
"""What carries out each request, with the loop on which it must be called. It is nearly always
empty, and runs test for that before they call `heed`."""


def add(loop: asyncio.AbstractEventLoop, abort: Callable[[], object]) -> None:
    """From any thread, have `abort` called once on the loop, before any of its runs goes on."""
    pending[abort] = loop
    loop.call_soon_threadsafe(heed, loop)


def heed(loop: asyncio.AbstractEventLoop) -> None:
    """Carry out the requests of the loop, which must be the current thread's."""
    for abort, its_loop in pending.copy().items():
        # An abort advances its run, which comes back here and may take the next ones.
        if its_loop is loop and abort in pending:
            del pending[abort]
            abort()
        elif its_loop.is_closed():
            pending.pop(abort, None)
