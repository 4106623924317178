"""Has equal calls that are wanted at the same time, on any loop of this process, made once.

The one who waits must never be what holds up the call. Blocking code can bring that about, as when
`execute_sync` is called under the loop that the call is on. So when in doubt the call is made
twice, which costs money but cannot hang.
"""

import asyncio
import os
import threading
from concurrent.futures import Future
from contextlib import suppress

_PATIENCE = 5.0
"""Seconds for which another thread's loop may be blocked before its call is given up on."""

_claims: dict[object, "Claim"] = {}
last_ended = object()
"""It is replaced whenever a claim ends, in any thread."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_claims.clear)


class Claim:
    """The current task's turn to make one call."""

    __slots__ = ("_call", "_has_ended", "_task", "_thread", "_waiting")

    def __init__(self, call: object) -> None:
        self._call = call
        self._task = asyncio.current_task()
        self._thread = threading.get_ident()
        self._waiting: list[Future[None]] = []
        self._has_ended = False

    def rival(self) -> "Claim | None":
        """Take the turn, or else give the claim that has it."""
        first = _claims.setdefault(self._call, self)
        return None if first is self else first

    def end(self) -> None:
        """The result is stored, or will not come."""
        global last_ended
        last_ended = object()
        if _claims.get(self._call) is self:
            del _claims[self._call]
        self._has_ended, self._task = True, None
        for future in self._waiting:
            if future.set_running_or_notify_cancel():
                future.set_result(None)

    async def wait(self) -> None:
        """Return once the claim has ended. One that is stuck is ended here."""
        future: Future[None] = Future()
        self._waiting.append(future)
        ended, has_answered = asyncio.wrap_future(future), [True]
        try:
            while (task := self._task) and not self._has_ended:
                loop, is_on_the_stack = (
                    task.get_loop(),
                    getattr(task.get_coro(), "cr_running", False),
                )
                if self._thread == threading.get_ident():
                    is_stuck = is_on_the_stack or loop is not ended.get_loop()
                else:
                    is_stuck = not (is_on_the_stack or has_answered)
                if is_stuck:
                    _claims.pop(self._call, None)
                    return
                has_answered.clear()
                with suppress(RuntimeError):  # The loop is closed.
                    loop.call_soon_threadsafe(has_answered.append, True)
                await asyncio.wait([ended], timeout=_PATIENCE)
        finally:
            ended.cancel()
