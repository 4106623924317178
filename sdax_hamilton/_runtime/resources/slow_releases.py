"""Logs each release that is taking long, by name. One timer serves all the runs of a loop."""

import asyncio
import contextvars
import logging
import weakref

_log = logging.getLogger("sdax_hamilton")

_TICK = 1.0
_FIRST_REPORT = 2.0


class SlowReleases:
    """The releases under way on one loop."""

    def __init__(self) -> None:
        self._under_way: dict[object, tuple[str, float, float]] = {}
        """Each one's name, when it began, and the age at which it is next reported."""
        self._is_ticking = False

    def begin(self, loop: asyncio.AbstractEventLoop, release: object, name: str) -> None:
        """Start timing."""
        self._under_way[release] = name, loop.time(), _FIRST_REPORT
        if not self._is_ticking:
            self._tick(loop)

    def end(self, release: object) -> None:
        """Stop timing."""
        del self._under_way[release]

    def _tick(self, loop: asyncio.AbstractEventLoop) -> None:
        for release, (name, began, due) in list(self._under_way.items()):
            if (age := loop.time() - began) >= due:
                _log.warning("The release of %r is still running after %.1f s.", name, age)
                self._under_way[release] = name, began, due * 2
        self._is_ticking = bool(self._under_way)
        if self._is_ticking:
            # An empty context, or the timer would keep that of some finished run alive.
            loop.call_later(_TICK, self._tick, loop, context=contextvars.Context())


_by_loop = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, SlowReleases]()


def slow_releases(loop: asyncio.AbstractEventLoop) -> SlowReleases:
    """Those of the loop."""
    return _by_loop.get(loop) or _by_loop.setdefault(loop, SlowReleases())
