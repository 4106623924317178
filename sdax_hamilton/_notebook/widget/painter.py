"""Keeps the live displays up to date, from a thread: a node may block the event loop."""

import contextvars
import logging
import threading
import time
from abc import ABC, abstractmethod

_log = logging.getLogger("sdax_hamilton")

_SHORTEST_PAUSE = 0.15
_PAUSE_PER_MESSAGE = 0.08
"""Keeps all displays together under 20 messages a second."""
_PAUSE_PER_SECOND_OF_WORK = 40
"""Keeps painting to about a fortieth of a core, since it takes the GIL from the nodes."""
_MOST_RESTING = 40
"""The kernel is not told when an output is cleared, so older views are made static."""


class View(ABC):
    """Something on the screen that changes."""

    is_finished = False
    """Whether it will never change again."""
    is_resting = False
    """Whether it will change only if the user does something, and so wakes it."""

    @abstractmethod
    def paint(self) -> int:
        """Send whatever is out of date, and return how many messages that took."""

    @abstractmethod
    def finish(self) -> None:
        """Leave static output in place of any widget."""


class Painter:
    """Has a thread for as long as it has views. Only the latest state of each is ever sent."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._views: list[View] = []
        self._resting: list[View] = []
        self._thread: threading.Thread | None = None
        self._woken = threading.Event()
        self._context = contextvars.copy_context()

    def add(self, view: View) -> None:
        """Paint the view until it is finished."""
        with self.lock:
            if view in self._resting:
                self._resting.remove(view)
            if view not in self._views:
                self._views.append(view)
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._keep_painting, name="sdax-hamilton displays", daemon=True
                )
                self._thread.start()

    def follow_cell(self) -> None:
        """Send updates as the current cell's, since a client like nbclient ignores any other's."""
        self._context = contextvars.copy_context()

    def repaint(self) -> None:
        """The user has done something: paint now."""
        self._woken.set()

    def wake(self, view: View) -> None:
        """The same, for a view that may be resting."""
        if not view.is_finished:
            self.add(view)
            self.repaint()

    def paint(self) -> int:
        """Bring every view up to date, and return how many messages that took."""
        with self.lock:
            messages = sum(map(self._paint_one, list(self._views)))
            going_on = [view for view in self._views if not view.is_finished]
            self._views = [view for view in going_on if not view.is_resting]
            self._resting += (view for view in going_on if view.is_resting)
            while len(self._resting) > _MOST_RESTING:
                self._resting.pop(0).finish()
            return messages

    def finish(self) -> None:
        """Finish every view."""
        with self.lock:
            while self._views or self._resting:
                (self._views or self._resting).pop().finish()

    def _paint_one(self, view: View) -> int:
        try:
            return view.paint()
        except Exception:
            _log.exception("A live display failed, and is no longer updated.")
            self._views.remove(view)
            return 0

    def _keep_painting(self) -> None:
        pause = _SHORTEST_PAUSE
        while True:
            self._woken.wait(pause)
            self._woken.clear()
            with self.lock:
                began = time.thread_time()
                messages = self._context.copy().run(self.paint)
                if not self._views:
                    self._thread = None
                    return
            work = time.thread_time() - began
            rest = max(messages * _PAUSE_PER_MESSAGE, min(work * _PAUSE_PER_SECOND_OF_WORK, 2))
            pause = max(_SHORTEST_PAUSE, rest)
