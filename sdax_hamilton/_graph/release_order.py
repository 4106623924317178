"""Which resources must be released before which."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence


class ReleaseOrder:
    """A graph of numbered points, in which a point goes after all the points above it.

    A point is a resource, or a joint where the uses of several resources meet. Joints keep the
    graph linear in size when many resources feed many others through one ordinary node.
    A resource is *above* those that it was made from, and has a higher number.
    """

    def __init__(
        self,
        depends: Mapping[str, Sequence[str]],
        resources: Container[str],
        early: Collection[str] = (),
        borrowing: Container[str] = (),
    ) -> None:
        """An `early` resource is not needed past a node, unless that one is `borrowing`."""
        self.resource_at: list[str | None] = []
        self.point_of: dict[str, int] = {}
        self.beneath: list[frozenset[int]] = []
        self.above: list[list[int]] = []

        joints: dict[frozenset[int], int] = {}
        rests_on: dict[str, int] = {}
        lasting: list[frozenset[int]] = []  # For each point: itself, less its early resources.
        for name in _resources_and_ancestors(depends, resources):
            beneath = frozenset(rests_on[each] for each in depends[name] if each in rests_on)
            if early and name not in resources and name not in borrowing:
                beneath = frozenset(lower for point in beneath for lower in lasting[point])
            if len(beneath) > 1:
                if beneath not in joints:
                    joints[beneath] = self._add_point(None, beneath)
                beneath = frozenset([joints[beneath]])
            if name in resources:
                rests_on[name] = self.point_of[name] = self._add_point(name, beneath)
            elif beneath:
                (rests_on[name],) = beneath
            for point in range(len(lasting), len(self.beneath)) if early else ():
                under = frozenset(each for lower in self.beneath[point] for each in lasting[lower])
                resource = self.resource_at[point]
                is_passed = resource in early or (resource is None and under != self.beneath[point])
                lasting.append(under if is_passed else frozenset([point]))

    def with_all_above(self, *resources: str, besides: Container[int] = ()) -> set[int]:
        """The resources' points and all above them. The walk stops at the points in `besides`."""
        found = {self.point_of[resource] for resource in resources}
        unvisited = list(found)
        while unvisited:
            new = {point for point in self.above[unvisited.pop()] if point not in besides} - found
            found |= new
            unvisited.extend(new)
        return found

    def _add_point(self, resource: str | None, beneath: frozenset[int]) -> int:
        point = len(self.resource_at)
        self.resource_at.append(resource)
        self.beneath.append(beneath)
        self.above.append([])
        for lower in beneath:
            self.above[lower].append(point)
        return point


def _resources_and_ancestors(
    depends: Mapping[str, Sequence[str]], resources: Container[str]
) -> Iterable[str]:
    needed: set[str] = set()
    found = []
    for name in reversed(list(depends)):
        if name in resources or name in needed:
            needed.update(depends[name])
            found.append(name)
    return reversed(found)
