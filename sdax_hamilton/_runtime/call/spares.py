"""The copies of a large buffer that the items of a fan-out take turns with, on one worker.

Each call must have a copy of its own, as it may change it. But few do, and to see that a copy is
still as it was takes a third of the time of making another, or far less without large pages.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128_digest


class Spares:
    """There are never more of them than were once in use at the same time."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._copies: list[Any] = []
        self._digest = b""
        self._lock = threading.Lock()

    def take(self) -> Any:
        """A copy that nothing else refers to. It is in use for as long as anything does."""
        copy = self._take_unused()
        if copy is None or xxh3_128_digest(copy) != self._digest:
            del copy  # Its memory may do for the next.
            copy = self._make()
            self._digest = self._digest or xxh3_128_digest(copy)
        with self._lock:
            self._copies.append(copy)
        return copy

    def _take_unused(self) -> Any:
        with self._lock:
            # A new object shows how many references the counting itself takes in this Python.
            self._copies.append(object())
            *counts, unused = map(sys.getrefcount, self._copies)
            self._copies.pop()
            return self._copies.pop(counts.index(unused)) if unused in counts else None
