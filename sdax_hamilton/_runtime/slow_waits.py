"""Logs each wait that is taking long, so that a hang names its cause. A loop has one timer."""

import asyncio
import contextvars
import logging
import weakref
from collections import Counter
from collections.abc import Callable

_log = logging.getLogger("sdax_hamilton")

_TICK = 1.0
_FIRST_REPORT = 2.0

Describe = Callable[[], str]
"""Gives a sentence in which `{age}` stands for the time waited; or nothing, to log none."""


class SlowWaits:
    """The waits under way on one loop."""

    def __init__(self) -> None:
        self._under_way: dict[object, tuple[Describe, float, float]] = {}
        """Each one's words, when it began, and the age at which it is next reported."""
        self._is_ticking = False

    def begin(self, loop: asyncio.AbstractEventLoop, wait: object, describe: Describe) -> None:
        """Start timing, or start again."""
        self._under_way[wait] = describe, loop.time(), _FIRST_REPORT
        if not self._is_ticking:
            self._tick(loop)

    def end(self, wait: object) -> None:
        """Stop timing, if it was timed."""
        self._under_way.pop(wait, None)

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        # The items of a fan-out tend to wait alike, and get one line between them.
        alike, oldest = Counter[str](), dict[str, float]()
        for wait, (describe, began, due) in list(self._under_way.items()):
            if (age := loop.time() - began) >= due:
                self._under_way[wait] = describe, began, due * 2
                if words := describe():
                    alike[words] += 1
                    oldest.setdefault(words, age)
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
