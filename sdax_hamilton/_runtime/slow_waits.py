"""Logs each wait that is taking long, so that a hang names its cause. A loop has one timer."""

import asyncio
import contextvars
import logging
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_log = logging.getLogger("sdax_hamilton")

_TICK = 0.125
_FIRST_REPORT = 2.0

Describe = Callable[[Any], str]
"""Takes the wait. Gives a sentence in which `{age}` stands for its age; or nothing, to log none."""


@dataclass(slots=True, eq=False, repr=False)
class _Found:
    """A wait that a tick has found, and so is timing."""

    describe: Describe
    began: float
    due: float = _FIRST_REPORT
    """The age at which it is next reported."""


class SlowWaits:
    """The waits under way on one loop.

    Nearly all are over before the next tick, so none reads the clock. A tick that finds a new wait
    takes it to have begun just after the tick before.
    """

    def __init__(self) -> None:
        self.under_way: dict[object, Describe | _Found] = {}
        """A wait that is taken out of here has ended."""
        self._is_ticking = False

    def begin(self, loop: asyncio.AbstractEventLoop, wait: object, describe: Describe) -> None:
        """Start timing."""
        self.under_way[wait] = describe
        if not self._is_ticking:
            self._tick(loop)

    def end(self, wait: object) -> None:
        """Stop timing, if it was timed."""
        self.under_way.pop(wait, None)

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        # The items of a fan-out tend to wait alike, and get one line between them.
        alike, oldest, now = Counter[str](), dict[str, float](), loop.time()
        for wait, found in list(self.under_way.items()):
            if not isinstance(found, _Found):
                self.under_way[wait] = _Found(found, now - _TICK)
            elif now - found.began >= found.due:
                found.due *= 2
                if words := found.describe(wait):
                    alike[words] += 1
                    oldest.setdefault(words, now - found.began)
        for words, count in alike.items():
            others = f" So are {count - 1:,} more." if count > 1 else ""
            _log.warning("%s%s", words.replace("{age}", f"{oldest[words]:.1f} s"), others)
        self._is_ticking = bool(self.under_way)
        if self._is_ticking:
            # An empty context, or the timer would keep that of some finished run alive.
            loop.call_later(_TICK, self._tick, loop, context=contextvars.Context())


_by_loop = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, SlowWaits]()


def slow_waits(loop: asyncio.AbstractEventLoop) -> SlowWaits:
    """Those of the loop."""
    return _by_loop.get(loop) or _by_loop.setdefault(loop, SlowWaits())
