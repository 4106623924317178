"""Ends a release that hangs, so that those beneath it can go.

A run never does this by itself. It is asked for by `scope.give_up`, by a drill, and by a kernel
that is about to be killed. The release is first cancelled. If it goes on, an exception that is no
cancellation is raised where it waits, or where it blocks the main thread, until it ends. So the
holder always finishes in its usual way, and gives back all that it has.

A thread paces these steps, since the release may be blocking its event loop. A shutdown that runs
on a thread of its own cannot be stopped: we only cease to wait for it.
"""

import asyncio
import contextlib
import signal
import threading
import time
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from sdax_hamilton._frames import is_machinery
from sdax_hamilton._runtime.libraries.stdlib import raise_in_task, raw_signal, running_loop_or_none
from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.breaking_in import NUDGE, PATIENCE
from sdax_hamilton._runtime.run.state import Run
from sdax_hamilton._runtime.run.tasks import GuardedTask
from sdax_hamilton.errors import Failure


class ReleaseGivenUp(RuntimeError):
    """What a release that was given up has failed with. Its traceback shows where it hung."""


class _BrokenOff(BaseException):
    """Gets past `except CancelledError` and `except Exception` alike."""


class Releasing:
    """One release, from its first attempt to the end of its last."""

    __slots__ = ("_ended", "began", "given_up", "name", "run", "task")

    def __init__(self, run: Run, name: str, task: GuardedTask) -> None:
        self.run = run
        self.name = name
        self.began = time.monotonic()
        self.given_up: str | None = None
        """Why, if it has been."""
        self._ended: asyncio.Event | None = None
        self.task = task
        under_way[task] = self
        # Only where someone can ask while the loop is blocked is a handler worth its cost.
        if live.guard or run.is_drill:
            _handler.install()

    def end(self) -> None:
        """The release is over, well or not."""
        del under_way[self.task]
        if self._ended:
            self._ended.set()
        if _handler.displaced is not None and not under_way:
            _handler.remove()

    @property
    def has_ended(self) -> bool:
        """Whether `end` was called."""
        return under_way.get(self.task) is not self

    @property
    def holds_up_others(self) -> bool:
        """Whether its run, or one around that, has resources whose release has not begun."""
        run: Run | None = self.run
        while run and all(each.state != "held" for each in list(run.records.values())):
            run = run.outer
        return run is not None

    async def until_ended(self) -> None:
        """Wait for that on the run's loop."""
        if not self.has_ended:
            self._ended = self._ended or asyncio.Event()
            await self._ended.wait()

    def give_up(self, reason: str) -> None:
        """Begin to end it, from any thread. Whatever it does from now on, it has failed."""
        if self.given_up is None:
            self.given_up = reason
            threading.Thread(
                target=self._insist, name=f"giving up {self.name}", daemon=True
            ).start()

    def failure(self, found: Sequence[Failure]) -> ReleaseGivenUp:
        """The error to record in place of what the release raised."""
        age = time.monotonic() - self.began
        error = ReleaseGivenUp(
            f"The release of {self.name!r} was given up after {age:.1f} s: {self.given_up}. "
            "The resource may still be held."
        )
        return error.with_traceback(found[0].exception.__traceback__ if found else None)

    def _insist(self) -> None:
        step: Callable[[], None] = self.task.interrupt
        while not self.has_ended:
            is_loop_alive = threading.Event()
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                self.run.loop.call_soon_threadsafe(self._take, step, is_loop_alive)
            while not (is_loop_alive.wait(PATIENCE) or self.has_ended):
                if self.run.loop.is_closed():
                    return
                _handler.call()
            time.sleep(PATIENCE)  # For its `finally` blocks.
            step = self._break_off

    def _take(self, step: Callable[[], None], is_loop_alive: threading.Event) -> None:
        is_loop_alive.set()
        if not self.has_ended:
            step()

    def _break_off(self) -> None:
        if not raise_in_task(self.task, _BrokenOff()):
            self.task.interrupt()


under_way: dict[object, Releasing] = {}
"""The releases of this process, by their tasks. Another thread copies it before it looks."""


def releases_of(run: Run, name: str | None = None) -> list[Releasing]:
    """Those under way in the run and in its items: of one node, or of all."""
    return [
        each
        for each in under_way.copy().values()
        if each.run.number == run.number and name in (None, each.name)
    ]


class _Handler:
    """Raises in a release that was given up while it blocks the main thread. Windows has none."""

    displaced: Any = None
    _is_passing_on = False

    def install(self) -> None:
        if NUDGE and self.displaced is None and _is_main_thread():
            previous = raw_signal.signal(NUDGE, self)
            self.displaced = raw_signal.SIG_DFL if previous in (None, self) else previous

    def remove(self) -> None:
        if _is_main_thread():
            if raw_signal.getsignal(NUDGE) is self:
                raw_signal.signal(NUDGE, self.displaced)
            self.displaced = None

    def call(self) -> None:
        if NUDGE and self.displaced is not None:
            signal.pthread_kill(threading.main_thread().ident or 0, NUDGE)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        releasing = under_way.get(asyncio.current_task()) if running_loop_or_none() else None
        if releasing and releasing.given_up and frame and not is_machinery(frame):
            raise _BrokenOff
        # A `BreakIn` passes the signal on too, and each may have displaced the other in turn.
        if callable(self.displaced) and not self._is_passing_on:
            self._is_passing_on = True
            try:
                self.displaced(number, frame)
            finally:
                self._is_passing_on = False


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


_handler = _Handler()
