"""Notes who holds the places in a `concurrency`, and who has waited long for one.

A resource keeps its place until it is released, and an item keeps one of its source's until it
ends, as a transaction keeps its turn. The queue itself is in `call/limits.py`. These notes only let
`endless_waits` see who is waiting for whom.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from sdax_hamilton._runtime.call.step import Step
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run

_takers: WeakKeyDictionary[object, dict["Place", None]] = WeakKeyDictionary()
"""The resources that are held and the sources that are slow, by quota. Any plans may share one."""


def quotas_of(step: Step) -> list[tuple[object, int]]:
    """What the step needs a place in, each with its number of places."""
    policy = step.node.policy
    shared = policy.limit.concurrency if policy.limit else None
    both = (step.limits, policy.concurrency), (policy.limit, shared)
    return [(quota, count) for quota, count in both if count]


class Place:
    """One attempt at a resource until it is released, or one sweep over a source.

    A source needs a place for each read, the last included, so it may be waiting at any time.
    """

    __slots__ = ("is_source", "is_waiting", "lineage", "name", "node", "quotas")

    def __init__(self, run: Run, step: Step) -> None:
        self.lineage = run.lineage()
        self.node, self.name, self.is_source = step.node.label, step.node.name, step.node.fans_out
        self.quotas = quotas_of(step)
        self.is_waiting = False

    def note_wait(self) -> None:
        """It is taking long. The many waits that are short are never noted."""
        self.is_waiting = True
        for each in self.lineage:
            each.part(Places).waiting[self] = None
        if self.is_source:
            self._take()

    def end_call(self, *, has_value: bool) -> None:
        """The attempt or the sweep is over."""
        for each in self.lineage if self.is_waiting else ():
            each.part(Places).waiting.pop(self, None)
        self.is_waiting = False
        if self.is_source:
            self.give_back()
        elif has_value:
            self.lineage[0].part(Places).held[self.name] = self
            self._take()

    def give_back(self) -> None:
        """It has no place any more."""
        for quota, _ in self.quotas:
            _takers.get(quota, {}).pop(self, None)

    def takers(self) -> Iterator[tuple[int, list["Place"]]]:
        """For each quota, its number of places, and who has any on this loop."""
        loop = self.lineage[0].loop
        for quota, count in self.quotas:
            takers = list(_takers.get(quota, ()))
            yield count, [each for each in takers if each.lineage[0].loop is loop]

    def _take(self) -> None:
        for quota, _ in self.quotas:
            _takers.setdefault(quota, {})[self] = None


class Places(Part):
    """The places that one run's resources hold, and the long waits for one inside it."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.held: dict[str, Place] = {}
        self.waiting: dict[Place, None] = {}

    def on_release(self, name: str) -> None:
        if place := self.held.pop(name, None):
            place.give_back()

    def on_close(self) -> None:
        for name in list(self.held):
            self.on_release(name)
