"""How long the calls of a node, or the items of a fan-out, took. It stays small however many."""

import bisect
import statistics
from typing import NamedTuple

Item = tuple[int, ...]

_SLOWEST_KEPT = 5
_SAMPLE_SIZE = 512


class Timed(NamedTuple):
    """One call or one item."""

    seconds: float
    item: Item


class Times:
    """The typical time, and the slowest few."""

    __slots__ = ("_sample", "_stride", "count", "slowest")

    def __init__(self) -> None:
        self.count = 0
        self.slowest: list[Timed] = []
        """The slowest first."""
        self._sample: list[float] = []
        self._stride = 1

    @property
    def typical(self) -> float:
        """The median: exact for a few hundred, and after that of an even sample."""
        return statistics.median(self._sample.copy() or [0.0])

    def add(self, seconds: float, item: Item) -> None:
        """One more has ended."""
        if not self.count % self._stride:
            self._sample.append(seconds)
            if len(self._sample) > _SAMPLE_SIZE:
                # An odd stride, so that items which are slow by turns are not all missed.
                self._sample, self._stride = self._sample[::3], self._stride * 3
        self.count += 1
        slowest = self.slowest
        if len(slowest) < _SLOWEST_KEPT or seconds > slowest[-1].seconds:
            bisect.insort(slowest, Timed(seconds, item), key=lambda each: -each.seconds)
            del slowest[_SLOWEST_KEPT:]
