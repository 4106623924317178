"""Places times along a width, cutting short the waits in which resources were only held."""

import bisect
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

from sdax_hamilton._render.style import duration

_CUT_WIDTH = 0.09
_ALL_CUTS_WIDTH = 0.36
_TICKS = 7
_INSTANT = 1e-6


class Stretch(NamedTuple):
    """A time, and its place as a share of the whole width."""

    start: float
    end: float
    left: float
    width: float
    is_cut: bool


class TimeAxis:
    """Linear, but for cuts: a scope left open for an hour must not hide a run of 50 ms."""

    def __init__(self, start: float, end: float, busy: Iterable[tuple[float, float]]) -> None:
        end = max(end, start + _INSTANT)
        gaps = []
        reached = start
        for began, ended in [*sorted(busy), (end, end)]:
            if began > reached:
                gaps.append((reached, began))
            reached = max(reached, ended)
        working = end - start - sum(b - a for a, b in gaps)
        cuts = [(a, b) for a, b in gaps if b - a > max(working, 0.1) and working >= _INSTANT]
        cut_width = min(_CUT_WIDTH, _ALL_CUTS_WIDTH / max(len(cuts), 1))
        self._scale = (1 - cut_width * len(cuts)) / (end - start - sum(b - a for a, b in cuts))
        self.stretches: list[Stretch] = []
        left = 0.0
        edges = [start, *itertools.chain.from_iterable(cuts), end]
        for number, (a, b) in enumerate(itertools.pairwise(edges)):
            if b > a:
                is_cut = number % 2 == 1
                width = cut_width if is_cut else (b - a) * self._scale
                self.stretches.append(Stretch(a, b, left, width, is_cut))
                left += width
        self._starts = [stretch.start for stretch in self.stretches]

    def place(self, time: float) -> float:
        """From 0 to 1."""
        start, end, left, width, _ = self.stretches[max(bisect.bisect(self._starts, time) - 1, 0)]
        return min(max(left + width * (time - start) / (end - start), 0), 1)

    def ticks(self) -> list[tuple[float, str]]:
        """Places and their labels. After a cut, time is counted afresh from it."""
        rough = 1 / self._scale / _TICKS
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        ticks = [(0.0, "0")]
        for stretch in self.stretches:
            sign = "+" if stretch.left else ""
            for number in range(1, 0 if stretch.is_cut else _TICKS + 1):
                offset = number * step * self._scale
                # A label needs room before whatever comes next.
                if offset < stretch.width - 0.06:
                    ticks.append((stretch.left + offset, sign + duration(number * step)))
        return ticks
