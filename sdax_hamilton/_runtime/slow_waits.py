"""Logs each wait that is taking long, so that a hang names its cause. A loop has one timer."""

import asyncio
import contextvars
import logging
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

_log = logging.getLogger("sdax_hamilton")

_TICK = 0.5
_FIRST_REPORT = 2.0

Describe = Callable[[Any], str]
"""Takes the wait. Gives a sentence in which `{age}` stands for its age; or nothing, to log none."""


class SlowWaits:
    """The waits under way on one loop.

    Nearly all are over before the next tick, so a wait is timed only from the tick that finds it.
    """

    def __init__(self) -> None:
        self._under_way: dict[object, Describe] = {}
        self._found: dict[object, tuple[float, float]] = {}
        """When each was first found, and the age at which it is next reported."""
        self._is_ticking = False

    def begin(self, loop: asyncio.AbstractEventLoop, wait: object, describe: Describe) -> None:
        """Start timing."""
        self._under_way[wait] = describe
        if not self._is_ticking:
            self._tick(loop)

    def end(self, wait: object) -> None:
        """Stop timing, if it was timed."""
        if self._under_way.pop(wait, None) and self._found:
            self._found.pop(wait, None)

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        # The items of a fan-out tend to wait alike, and get one line between them.
        alike, oldest, now = Counter[str](), dict[str, float](), loop.time()
        for wait, describe in list(self._under_way.items()):
            began, due = self._found.setdefault(wait, (now, _FIRST_REPORT))
            if now - began >= due:
                self._found[wait] = began, due * 2
                if words := describe(wait):
                    alike[words] += 1
                    oldest.setdefault(words, now - began)
        for words, count in alike.items():
            others = f" So are {count - 1:,} more." if count > 1 else ""
            _log.warning("%s%s", words.replace("{age}", f"{oldest[words]:.1f} s"), others)
        self._is_ticking = bool(self._under_way)
        if self._is_ticking:
            # An empty context, or the timer would keep that of some finished run alive.
            loop.call_later(_TICK, self._tick, loop, context=contextvars.Context())


_by_loop = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, SlowWaits]()


def slow_waits(loop: asyncio.AbstractEventLoop) -> SlowWaits:
    """Those of the loop."""
    return _by_loop.get(loop) or _by_loop.setdefault(loop, SlowWaits())
