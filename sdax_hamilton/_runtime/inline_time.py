"""Counts how long sync calls have kept an event loop from running.

An async call can make no progress during that time, so it must not count toward its timeout.
"""

import threading


class InlineTime:
    """A total that only grows."""

    __slots__ = ("seconds",)

    def __init__(self) -> None:
        self.seconds = 0.0


class _ByThread(threading.local):
    def __init__(self) -> None:
        self.inline_time = InlineTime()


this_thread = _ByThread()
