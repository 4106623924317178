"""Cancels runs from a signal handler, even while users' code blocks their event loop.

A handler runs between any two lines of the main thread, perhaps in the middle of a change to a
run. So it leaves the cancelling to the loop, and raises only where `user_code` says that it may.

That is not enough if the loop never gets its turn: the signal may land just before a node begins to
block. So a thread looks at the loop again and again, by sending the main thread a harmless signal.
"""

import _thread
import asyncio
import contextlib
import signal
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from types import FrameType

from sdax_hamilton._frames import is_machinery
from sdax_hamilton._runtime.libraries.stdlib import running_loop_or_none
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.tasks import current_mark, is_in_a_holder, is_in_a_release
from sdax_hamilton._runtime.user_code import is_in_a_node

PATIENCE = 0.2
"""Seconds for which a loop may be silent before it counts as blocked."""
NUDGE = getattr(signal, "SIGURG", None)
"""A signal that is ignored by default, so a late one does no harm. Windows has none."""


class BreakIn:
    """The ending of some runs because of a signal. It is made, and used, on the main thread."""

    def __init__(
        self, runs: Callable[[], Iterable[PlanRun]], error: Callable[[], BaseException]
    ) -> None:
        self._runs = runs
        self._error = error
        self._raised_in = weakref.WeakSet[asyncio.Task[object]]()
        self._silent: set[asyncio.AbstractEventLoop] = set()
        self._has_been_heard = self._has_ended = False

    def begin(self, frame: FrameType | None) -> None:
        """Have the runs cancelled, and raise if this frame is a node's."""
        if NUDGE:
            self._displaced = signal.signal(NUDGE, self.on_nudge)
            # `threading` takes locks, which the code that the signal interrupted may hold.
            with contextlib.suppress(RuntimeError):  # The interpreter is exiting.
                _thread.start_new_thread(self._nudge, (threading.get_ident(), NUDGE))
        self.repeat(frame)

    def repeat(self, frame: FrameType | None) -> None:
        """The same again, for a node that has swallowed the exception."""
        self._raised_in.clear()
        loop = running_loop_or_none()
        for each in {run.loop for run in self._runs()} | ({loop} if loop else set()):
            self._ask(each)
        if loop and frame and may_raise_in(frame):
            self._cancel_on(loop)
            # An acquisition that is broken off loses what it has allocated, so it gets its time.
            if not (is_in_a_holder() and NUDGE):
                self._raise()

    def end(self) -> None:
        """The runs have ended."""
        self._has_ended = True
        if NUDGE and signal.getsignal(NUDGE) == self.on_nudge:
            signal.signal(NUDGE, self._displaced or signal.SIG_DFL)

    def on_nudge(self, number: int, frame: FrameType | None) -> None:
        """Raise in the task that has kept the loop silent since the last look, if there is one."""
        if callable(self._displaced):  # It may be waiting to break off a release.
            self._displaced(number, frame)
        loop = running_loop_or_none()
        if loop is None or frame is None or self._has_ended:
            return
        if loop not in self._silent:
            return self._ask(loop)
        task = asyncio.current_task()
        if task is None or task in self._raised_in or (self._has_been_heard and task.cancelling()):
            return  # It is unwinding, and its `finally` must not be broken off.
        if may_raise_in(frame):
            self._cancel_on(loop)
            self._raise()
        elif is_in_a_node(frame) is None and not (is_machinery(frame) or is_in_a_holder()):
            # A block, a cell or some other task. Any other exception could stop the loop.
            self._raised_in.add(task)
            self._cancel_on(loop)
            raise asyncio.CancelledError

    def _raise(self) -> None:
        if task := asyncio.current_task():
            self._raised_in.add(task)
        raise self._error()

    def _ask(self, loop: asyncio.AbstractEventLoop) -> None:
        self._silent.add(loop)
        with contextlib.suppress(RuntimeError):  # It is closed.
            loop.call_soon_threadsafe(self._answer, loop)

    def _answer(self, loop: asyncio.AbstractEventLoop) -> None:
        self._silent.discard(loop)
        if not self._has_ended:
            self._has_been_heard |= threading.current_thread() is threading.main_thread()
            self._cancel_on(loop)

    def _cancel_on(self, loop: asyncio.AbstractEventLoop) -> None:
        # A plan that a shutdown runs is part of that release.
        runs = [run for run in self._runs() if not is_in_a_release(run.started_in)]
        for run in runs:
            if run.loop is loop:
                run.cancel(self._error())

    def _nudge(self, main_thread: int, number: int) -> None:
        time.sleep(PATIENCE)
        while not self._has_ended:
            signal.pthread_kill(main_thread, number)
            time.sleep(PATIENCE)


def may_raise_in(frame: FrameType) -> bool:
    """Whether the frame is a node's, of a run that is no part of a release."""
    if is_machinery(frame) or is_in_a_release(current_mark()):
        return False
    return is_in_a_node(frame) is True
