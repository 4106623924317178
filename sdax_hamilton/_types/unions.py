"""The shape of a union."""

from __future__ import annotations

from collections import defaultdict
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
        for leaf in self._leaves:
            doubtful = {cls for cls in set(map(type, values)) if not leaf.covers(cls)}
            values = [value for value in values if type(value) in doubtful]
            values = list(filterfalse(leaf.fits, values))
        by_class: dict[type, list[Any]] = defaultdict(list)
        for value in values:
            by_class[value.__class__].append(value)
        return all(self._all_open(alike, walk) for alike in by_class.values())

    def _all_open(self, alike: list[Any], walk: Walk | None) -> bool:
        options = tuple(option for option in self._containers if option.outer.fits(alike[0]))
        if len(options) > 1 and walk is not None:
            return all(walk.assume(options, value) for value in alike)
        return any(option.all_fit(alike, walk) for option in options)
