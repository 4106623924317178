"""Keeps what a signal handler raises out of asyncio, and out of releases, during `execute_sync`.

Ctrl-C's handler raises, and so does one that calls `sys.exit()`. Landing inside asyncio, the
exception would lose a task, and the call would hang. So each handler is still called, but by us.
What it raises cancels the call's run, and reaches the caller after cleanup.
"""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

from sdax_hamilton._frames import package_of
from sdax_hamilton._runtime.libraries.stdlib import raw_signal
from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.breaking_in import NUDGE, PATIENCE, BreakIn, may_raise_in
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.tasks import is_in_a_holder
from sdax_hamilton.errors import serials

_SIGNALS = [int(number) for number in signal.valid_signals() if number != NUDGE]
_NEVER_RAISE = ("sdax_hamilton.", "asyncio.unix_events")
"""The modules whose handlers need no guard: ours, and that of `loop.add_signal_handler`."""


class Guard:
    """Stands in front of the handlers in a `with` block, and then raises what one of them raised.

    Only the outermost on the main thread does anything. It ends the runs of inner ones too.
    """

    interrupt: BaseException | None = None
    """The first exception of a handler."""
    _outermost: "Guard | None" = None
    _break_in: BreakIn | None = None
    _is_leaving = False
    _last_raised_at = 0.0

    def __enter__(self) -> "Guard":
        if Guard._outermost is None and threading.current_thread() is threading.main_thread():
            self._first_run = next(serials)
            self._displaced: dict[int, tuple[object, object]] = {}
            try:
                Guard._outermost = self
                self._stand_in_front()
            except BaseException:  # From a handler that we had not reached yet.
                Guard.step_aside()
                raise
        return self

    def __exit__(self, _type: object, error: BaseException | None, _frames: object) -> None:
        if Guard._outermost is self:
            Guard.step_aside()
        if self.interrupt is not None and error is not self.interrupt:
            raise self.interrupt

    def _stand_in_front(self) -> None:
        for number in _SIGNALS:
            handler = raw_signal.getsignal(number)
            if callable(handler) and _may_raise(handler, number):
                ours = partial(self._on_signal, handler)
                self._displaced[number] = handler, ours
                raw_signal.signal(number, ours)

    @staticmethod
    def step_aside() -> None:
        """Give each handler its place back, unless another has taken it since."""
        if (guard := Guard._outermost) is None:
            return
        try:
            guard._is_leaving = True
            if guard._break_in:
                guard._break_in.end()
            while guard._displaced:
                number, (handler, ours) = guard._displaced.popitem()
                if raw_signal.getsignal(number) is ours:
                    raw_signal.signal(number, handler)
        finally:
            Guard._outermost = None

    def _on_signal(self, handler: Callable[..., Any], number: int, frame: FrameType | None) -> None:
        if Guard._outermost is not self:  # Someone has kept this, and put it back too late.
            handler(number, frame)
            return
        try:
            handler(number, frame)
        except BaseException as raised:
            # An ordinary exception, like an alarm's, is the node's to catch or to fail with. But
            # an acquisition would lose what it has allocated.
            in_plain_node = frame and may_raise_in(frame) and not is_in_a_holder()
            if isinstance(raised, Exception) and in_plain_node:
                raise
            error = raised
        else:
            # `asyncio.run` answers Ctrl-C by cancelling a task of the loop that we are blocking.
            owner = getattr(getattr(handler, "func", None), "__self__", None)
            if not isinstance(owner, asyncio.Runner):
                return
            error = asyncio.CancelledError()
        self._end_runs(error, frame)

    def _end_runs(self, error: BaseException, frame: FrameType | None) -> None:
        now = time.monotonic()
        if self.interrupt is None:
            self.interrupt, self._last_raised_at = error, now
            if not self._is_leaving:
                self._break_in = BreakIn(self._runs, lambda: error)
                self._break_in.begin(frame)
        # Presses in quick succession are one, or the second would break off a node's `finally`.
        elif self._break_in and now > self._last_raised_at + PATIENCE:
            self._last_raised_at = now
            if frame and package_of(frame) == "selectors" and self._is_only_joining():
                raise error
            self._break_in.repeat(frame)

    def _is_only_joining(self) -> bool:
        """Whether all that is left is to wait for a thread that a node has abandoned."""
        return not self._runs() and len(asyncio.all_tasks()) == 1

    def _runs(self) -> list[PlanRun]:
        main = threading.main_thread()
        runs = list(live.runs.values())
        return [run for run in runs if run.number > self._first_run and run.thread is main]


def _may_raise(handler: object, number: int) -> bool:
    if number == signal.SIGINT and live.guard:
        return False  # In a shell, `interrupts` stands in front of it.
    return not str(getattr(handler, "__module__", "")).startswith(_NEVER_RAISE)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=Guard.step_aside)
