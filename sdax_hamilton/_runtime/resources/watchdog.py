"""Ends releases that hang. Only a drill does this: a real run waits for them."""

import asyncio
import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

from sdax_hamilton._runtime.run.tasks import GuardedTask


class Hung(Exception):
    """A release did not end in time."""


class Watchdog:
    """Times the release that the current task is making. It is a thread, as the loop may block."""

    def __init__(self, name: str, seconds: float) -> None:
        task = asyncio.current_task()
        assert isinstance(task, GuardedTask)
        self._task = task
        self._name = name
        self._seconds = seconds
        self._ended = threading.Event()
        self.hung: Hung | None = None
        threading.Thread(target=self._watch, daemon=True).start()

    def end(self) -> None:
        """The release has ended."""
        self._ended.set()

    def _watch(self) -> None:
        if self._ended.wait(self._seconds):
            return
        self.hung = Hung(f"still running after {self._seconds:g} s")
        loop = self._task.get_loop()
        loop.call_soon_threadsafe(self._cancel)
        if _SIGNAL and signal.getsignal(_SIGNAL) is _break_into_release:
            _overdue.add(self._task)
            signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)
        if not self._ended.wait(min(self._seconds, _GRACE)):
            loop.call_soon_threadsafe(self._abandon)
        _overdue.discard(self._task)

    def _cancel(self) -> None:
        if not self._ended.is_set():
            self._task.interrupt()

    def _abandon(self) -> None:
        if not self._ended.is_set():
            self._task.run.released(self._name)


_GRACE = 0.5
_SIGNAL = getattr(signal, "SIGURG", None)
_overdue: set[object] = set()


@contextlib.contextmanager
def breaking_into_blocked_releases() -> Iterator[None]:
    """Let watchdogs raise into a release that blocks the loop, where signals allow it."""
    if _SIGNAL is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(_SIGNAL, _break_into_release)
    try:
        yield
    finally:
        signal.signal(_SIGNAL, previous)


def _break_into_release(_signal: int, _frame: FrameType | None) -> None:
    if _overdue and asyncio.current_task() in _overdue:
        _overdue.discard(asyncio.current_task())
        raise Hung
