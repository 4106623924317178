"""The shape of a union."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import filterfalse
from typing import TYPE_CHECKING, Any

from sdax_hamilton._types.containers import Container
from sdax_hamilton._types.leaves import ANYTHING, Column, Instance, OneOf, Shape

if TYPE_CHECKING:
    from sdax_hamilton._types.walk import Walk


def union(shapes: Iterable[Shape]) -> Shape:
    """The simplest shape that fits what any of these fits."""
    members = list(dict.fromkeys(shapes))
    if ANYTHING in members:
        return ANYTHING
    classes = [cls for shape in members if isinstance(shape, Instance) for cls in shape.classes]
    values = [value for shape in members if isinstance(shape, OneOf) for value in shape.values]
    merged: list[Shape] = [Instance(*classes)] if classes else []
    merged += [OneOf(values)] if values else []
    merged += [shape for shape in members if not isinstance(shape, Instance | OneOf)]
    return merged[0] if len(merged) == 1 else Either(merged)


class Either(Shape):
    """Any one of some shapes. With none, it is `Never`."""

    def __init__(self, members: list[Shape]) -> None:
        self._leaves = [member for member in members if member.is_leaf]
        self._containers = [member for member in members if isinstance(member, Container)]
        self.exact = members[0].exact if members else None
        self.is_leaf = not self._containers
        self.is_flat = len(self._containers) < 2 and all(member.is_flat for member in members)

    @property
    def members(self) -> tuple[Shape, ...]:
        return (*self._leaves, *self._containers)

    def all_fit(self, values: Column, walk: Walk | None) -> bool:
        classes = set(map(type, values))
        if len(classes) == 1:
            return self._all_alike_fit(values, classes.pop(), walk)
        doubtful: dict[type, list[Any]] = {cls: [] for cls in classes if not self.covers(cls)}
        for value in values if doubtful else ():
            if type(value) in doubtful:
                doubtful[type(value)].append(value)
        return all(self._all_alike_fit(alike, cls, walk) for cls, alike in doubtful.items())

    def covers(self, cls: type) -> bool:
        return any(leaf.covers(cls) for leaf in self._leaves)

    def _all_alike_fit(self, values: Column, cls: type, walk: Walk | None) -> bool:
        for leaf in self._leaves:
            if leaf.covers(cls) or not (values := list(filterfalse(leaf.fits, values))):
                return True
        first = next(iter(values))
        options = [option for option in self._containers if option.outer.fits(first)]
        if len(options) > 1 and walk is not None:
            return all(walk.assume(tuple(options), value) for value in values)
        return bool(options) and options[0].all_fit(values, walk)
