"""Notes which runs hold a resource that has a `concurrency`, and which wait to acquire one.

Such a resource keeps its place until it is released, as a transaction keeps its turn. The queue
itself is in `call/limits.py`. These notes only let `endless_waits` see who is waiting for whom.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from sdax_hamilton._runtime.call.step import Step
from sdax_hamilton._runtime.run.parts import Part
from sdax_hamilton._runtime.run.state import Run

_held: WeakKeyDictionary[object, dict["Place", None]] = WeakKeyDictionary()
"""By quota, since the runs of any plan may share one."""


def quotas_of(step: Step) -> list[tuple[object, int]]:
    """What the step needs a place in, each with its number of places."""
    policy = step.node.policy
    both = (
        (step.limits, policy.concurrency),
        (policy.limit, getattr(policy.limit, "concurrency", 0)),
    )
    return [(quota, count) for quota, count in both if count]


class Place:
    """One attempt at a resource, from when it asks for a place until it is released."""

    __slots__ = ("is_waiting", "lineage", "node", "quotas", "resource")

    def __init__(self, run: Run, step: Step) -> None:
        self.lineage = run.lineage()
        self.node, self.resource = step.node.label, step.node.name
        self.quotas = quotas_of(step)
        self.is_waiting = True
        for each in self.lineage:
            each.part(Places).waiting[self] = None

    def stop_waiting(self, *, is_held: bool) -> None:
        """The attempt is over."""
        self.is_waiting = False
        for each in self.lineage:
            each.part(Places).waiting.pop(self, None)
        if is_held:
            self.lineage[0].part(Places).held[self.resource] = self
            for quota, _ in self.quotas:
                _held.setdefault(quota, {})[self] = None

    def holders_in_the_way(self) -> Iterator[list["Place"]]:
        """For each quota whose places are all held on this loop, those who hold them."""
        loop = self.lineage[0].loop
        for quota, count in self.quotas:
            holders = [each for each in list(_held.get(quota, ())) if each.lineage[0].loop is loop]
            if len(holders) >= count:
                yield holders


class Places(Part):
    """The places that one run holds, and those that are waited for inside it."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.held: dict[str, Place] = {}
        self.waiting: dict[Place, None] = {}

    def on_release(self, name: str) -> None:
        if place := self.held.pop(name, None):
            for quota, _ in place.quotas:
                del _held[quota][place]

    def on_close(self) -> None:
        for name in list(self.held):
            self.on_release(name)
