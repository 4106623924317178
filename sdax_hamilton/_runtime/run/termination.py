"""Drains cleanup before SIGTERM or SIGHUP ends the process.

Our handler is in place only while a run on the main thread has resources, and only for a signal
that has no other. It is not left there for good: Python calls a handler only between two lines, so
a long call into C would put off a plain `kill`. But setting and removing it takes four system
calls, 4% of a small request. So a loop that makes run after run keeps it for a second at a time.

`loop.add_signal_handler` would not do. It is deaf while a node blocks, and a forked child shares
its wake-up descriptor, so that terminating the child would signal the parent.
"""

import asyncio
import contextlib
import contextvars
import logging
import os
import signal
import sys
import threading
import weakref
from functools import partial
from types import FrameType

from sdax_hamilton._runtime.libraries.stdlib import raw_signal, running_loop_set_aside
from sdax_hamilton._runtime.run import live
from sdax_hamilton._runtime.run.breaking_in import BreakIn
from sdax_hamilton._runtime.run.plan_run import PlanRun
from sdax_hamilton._runtime.run.tasks import is_in_a_release
from sdax_hamilton.events import Event, RunEnded

_log = logging.getLogger("sdax_hamilton")

_SIGNALS = [int(getattr(signal, name)) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_DEFAULT = raw_signal.SIG_DFL

_RUNS_BEFORE_KEEPING = 50
_SECONDS_KEPT = 1.0

_protected: set[PlanRun] = set()
_main_thread = threading.main_thread()
_last_loop: weakref.ref[asyncio.AbstractEventLoop] | None = None
_runs_on_it = 0
_forking = threading.local()


def protect(run: PlanRun) -> None:
    """Answer the signals until this run, which is about to start, has closed."""
    if run.thread is _main_thread:
        _protected.add(run)
        run.after_close = _let_go
        for number in _SIGNALS:
            if raw_signal.getsignal(number) is _DEFAULT:
                raw_signal.signal(number, _on_signal)


def _let_go(run: PlanRun) -> None:
    global _last_loop, _runs_on_it
    _protected.discard(run)
    if _last_loop is None or _last_loop() is not run.loop:
        _last_loop, _runs_on_it = weakref.ref(run.loop), 0
    _runs_on_it += 1
    if _runs_on_it < _RUNS_BEFORE_KEEPING:
        _restore_unless_needed()
    elif _runs_on_it == _RUNS_BEFORE_KEEPING:
        run.loop.call_later(_SECONDS_KEPT, id, _Keeping(), context=contextvars.Context())


class _Keeping:
    """The argument of a timer. It is freed when that has fired, and also if the loop is closed."""

    def __del__(self) -> None:
        global _runs_on_it
        _runs_on_it = 0
        _restore_unless_needed()


def _restore_unless_needed() -> None:
    # A loop may be handed to another thread, which is not allowed to change a handler.
    if not _protected and threading.get_ident() == _main_thread.ident:
        _restore_defaults()


def _restore_defaults() -> None:
    for number in _SIGNALS:
        if raw_signal.getsignal(number) is _on_signal:
            raw_signal.signal(number, _DEFAULT)


def _on_signal(number: int, frame: FrameType | None) -> None:
    if any(isinstance(watcher, _Termination) for watcher in live.watchers):
        _die(number)
    _restore_defaults()  # Now a second signal ends the process, whatever it is doing.
    for watcher in live.termination_watchers:
        watcher()
    _Termination(number).begin(frame)


class _Termination(BreakIn):
    """Aborts every run of every thread. The last one to close ends the process."""

    def __init__(self, number: int) -> None:
        reason = f"The run was aborted: the process got {signal.Signals(number).name}."
        super().__init__(_runs_that_can_end, partial(asyncio.CancelledError, reason))
        self._number = number

    def begin(self, frame: FrameType | None) -> None:
        live.watchers.append(self)
        for run in _runs_that_can_end():
            run.listeners.append(partial(self._on_event, run))
        self._die_if_drained()
        super().begin(frame)

    def __call__(self, run: PlanRun) -> None:
        """Another run is about to start."""
        run.listeners.append(partial(self._on_event, run))
        if not is_in_a_release(run.started_in):
            run.cancel(self._error())
        if run.thread is _main_thread:
            _restore_defaults()

    def on_nudge(self, number: int, frame: FrameType | None) -> None:
        # Nobody may ever run these loops again, as at a terminal's prompt.
        for loop in {run.loop for run in _runs_that_can_end()}:
            if not loop.is_running():
                with running_loop_set_aside(), contextlib.suppress(RuntimeError):
                    loop.run_until_complete(live.abort_all("the process is ending"))
        self._die_if_drained()
        super().on_nudge(number, frame)

    def _on_event(self, run: PlanRun, event: Event) -> None:
        if isinstance(event, RunEnded):
            for failure in run.failures:
                if failure.node and failure.phase == "cleanup":
                    _log.error(
                        "The release of %r failed.", failure.node, exc_info=failure.exception
                    )
            self._die_if_drained()

    def _die_if_drained(self) -> None:
        if not _runs_that_can_end():
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            _die(self._number)


def _runs_that_can_end() -> list[PlanRun]:
    return [run for run in list(live.runs.values()) if not run.loop.is_closed()]


def _die(number: int) -> None:
    if threading.current_thread() is _main_thread:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container is immune to its own signals.


def _before_fork() -> None:
    # Python drops a signal that reaches a child before the child has reset its handlers.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    global _main_thread
    _main_thread = threading.current_thread()
    _protected.clear()
    _restore_defaults()
    live.forget_runs()
    live.watchers[:] = [each for each in live.watchers if not isinstance(each, _Termination)]
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
