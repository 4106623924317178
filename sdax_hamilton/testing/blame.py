"""Tells which node made each thing, by what was running when the thing appeared."""

from collections import Counter
from collections.abc import Hashable

from sdax_hamilton._graph.selection import Selection
from sdax_hamilton.events import AttemptEnded, AttemptStarted, Event, ReleaseEnded, ReleaseStarted
from sdax_hamilton.testing.leftovers import Lookout, Snapshot, Thing

_MOST_LOOKS = 200
"""Each takes milliseconds, and a fan-out may have any number of calls."""


class Blame:
    """An observer of one run."""

    def __init__(self, lookout: Lookout, selection: Selection, before: Snapshot) -> None:
        self._lookout = lookout
        self._nodes = selection.nodes
        self._running: Counter[str] = Counter()
        self._makers: dict[Hashable, str | None] = dict.fromkeys(before)
        self._looks = 0

    def __call__(self, event: Event) -> None:
        if not isinstance(event, AttemptStarted | AttemptEnded | ReleaseStarted | ReleaseEnded):
            return
        self._looks += 1
        if self._looks <= _MOST_LOOKS:
            running = list(+self._running)
            # A source counts as running for as long as its items do.
            suspects = [name for name in running if not self._nodes[name].fans_out] or running
            for key in self._lookout.snapshot():
                self._makers.setdefault(key, suspects[0] if len(suspects) == 1 else None)
            begins = isinstance(event, AttemptStarted | ReleaseStarted)
            self._running[event.node] += 1 if begins else -1

    def maker_of(self, thing: Thing) -> str | None:
        """`None` unless just one node was running."""
        return self._makers.get((thing.kind, thing.identity))
