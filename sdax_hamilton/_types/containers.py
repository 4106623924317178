"""Shapes that look inside a value.

The items of many containers are chained into one column, so the loops over them all run in C.
"""

from __future__ import annotations

import reprlib
import sys
from collections import UserString, abc, deque
from collections.abc import Callable, Iterable
from itertools import chain, islice, repeat
from operator import contains, itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from sdax_hamilton._types.leaves import ANYTHING, Column, Instance, Shape
from sdax_hamilton._wording import counted, listing

if TYPE_CHECKING:
    from sdax_hamilton._types.walk import Walk

BUILT_INS = frozenset({list, tuple, set, frozenset, dict, deque})


class Slot(NamedTuple):
    """What a place in a container must hold."""

    hint: Any
    shape: Shape


class Part(NamedTuple):
    """Some places in a container: its keys, say, or one field."""

    slot: Slot
    read: Callable[[Column], Column]
    """From containers, the column of what they hold there."""
    step: Callable[[Any, int], str]
    """From a container and a position in its column, a step of a path."""


class Container(Shape):
    """An instance of a class, whose parts have shapes of their own.

    It is made empty and filled later, so that it can be a part of itself.
    """

    is_leaf = False
    is_flat = False
    parts: tuple[Part, ...] = ()
    elements: tuple[Shape, ...] = (ANYTHING,)
    """The shapes of what iterating over it gives."""
    _read_as_is: frozenset[type] = BUILT_INS

    def __init__(self, cls: type) -> None:
        self.outer = Instance(cls)
        self.named_classes = self.outer.classes

    def all_fit(self, values: Column, walk: Walk | None) -> bool:
        if not self.outer.all_fit(values, None):
            return False
        return self.contents_fit(values, None) if walk is None else walk.open(self, values)

    def contents_fit(self, values: Column, walk: Walk | None) -> bool:
        """Check inside values of the right class."""
        containers = self.readable(values)
        if not self._laid_out(containers):
            return False
        for part in self.parts:  # noqa: SIM110 - a generator would double the cost of a small value
            if not part.slot.shape.all_fit(part.read(containers), walk):
                return False
        return True

    def readable(self, values: Column) -> Column:
        """The values as built-in containers, less those that cannot be read without harm."""
        if self._read_as_is.issuperset(map(type, values)):
            return values
        copies = []
        for value in values:
            try:
                copies.append(self._copy(value))
            except Exception:  # The node that reads it will meet this error, and report it.
                continue
        return copies

    def flaw(self, container: Any) -> str:
        """What is wrong with the layout of a readable container; empty if nothing."""
        return ""

    def _laid_out(self, containers: Column) -> bool:
        return True

    def _copy(self, value: Any) -> Column:
        return tuple(value)

    def _set_parts(self, *parts: Part) -> None:
        self.parts = tuple(part for part in parts if part.slot.shape is not ANYTHING)
        self.is_flat = all(part.slot.shape.is_leaf for part in self.parts)


class Items(Container):
    """Any number of like items."""

    def fill(self, item: Slot) -> None:
        self.elements = (item.shape,)
        self._set_parts(Part(item, _chained, _index_step))

    def _copy(self, value: Any) -> Column:
        # All items of these have one type, so the first is enough. A character contains itself;
        # interning makes it the same object each time, so that the walk sees the cycle and stops.
        if isinstance(value, str | UserString):
            return [sys.intern(str(first)) for first in value[:1]]
        if isinstance(value, range | bytes | bytearray | memoryview):
            return list(value[:1])
        if isinstance(value, abc.Iterator):
            return ()
        if isinstance(value, abc.Sequence | abc.Set | abc.Mapping | abc.ValuesView):
            return list(value)
        return ()  # Any other iterable may be good for one pass only.


class _Keyed(Container):
    _read_as_is = frozenset({dict})

    def _copy(self, value: Any) -> Column:
        return dict(value.items())


class Pairs(_Keyed):
    """A mapping of like keys to like values."""

    def fill(self, key: Slot, value: Slot) -> None:
        self.elements = (key.shape,)
        self.value = value.shape
        self._set_parts(Part(key, _chained, lambda *_: "{key}"), Part(value, _values, _value_step))


class Record(_Keyed):
    """A `TypedDict`. Keys that it does not declare are let through."""

    def fill(self, fields: dict[str, Slot], required: Iterable[str]) -> None:
        self.fields = {key: slot.shape for key, slot in fields.items()}
        self.required = tuple(required)
        self._set_parts(*(_field(key, slot) for key, slot in fields.items()))

    def flaw(self, container: Any) -> str:
        missing = [key for key in self.required if key not in container]
        return f"without {listing(missing)}" if missing else ""

    def _laid_out(self, containers: Column) -> bool:
        return all(all(map(contains, containers, repeat(key))) for key in self.required)


class Positions(Container):
    """A tuple with a shape for each position, and perhaps a run of like items among them."""

    def fill(self, head: list[Slot], run: Slot | None = None, tail: Iterable[Slot] = ()) -> None:
        last = list(tail)
        fixed = [*enumerate(head), *enumerate(last, -len(last))]
        self.fixed = {index: slot.shape for index, slot in fixed}
        self.run = run.shape if run else None
        self.elements = tuple(slot.shape for slot in (*head, run, *last) if slot)
        self._lengths = range(len(fixed), sys.maxsize if run else len(fixed) + 1)
        self._set_parts(
            *(_position(index, slot) for index, slot in fixed),
            *([_run(slice(len(head), -len(last) or None), run)] if run else []),
        )

    def flaw(self, container: Any) -> str:
        return "" if len(container) in self._lengths else f"of {counted(len(container), 'item')}"

    def _laid_out(self, containers: Column) -> bool:
        return all(map(self._lengths.__contains__, set(map(len, containers))))


def _chained(containers: Column) -> Column:
    if len(containers) == 1:
        only: Column = next(iter(containers))
        return only
    return list(chain.from_iterable(containers))


def _values(mappings: Column) -> Column:
    return list(chain.from_iterable(map(dict.values, mappings)))


def _field(key: str, slot: Slot) -> Part:
    return Part(
        slot, lambda rows: [row[key] for row in rows if key in row], lambda *_: f"[{key!r}]"
    )


def _position(index: int, slot: Slot) -> Part:
    pick = itemgetter(index)
    return Part(slot, lambda rows: list(map(pick, rows)), lambda *_: f"[{index}]")


def _run(span: slice, slot: Slot) -> Part:
    pick = itemgetter(span)
    return Part(
        slot,
        lambda rows: _chained(list(map(pick, rows))),
        lambda _, position: f"[{span.start + position}]",
    )


def _index_step(container: Any, position: int) -> str:
    return f"[{position}]" if isinstance(container, abc.Sequence) else "{item}"


def _value_step(mapping: Any, position: int) -> str:
    key = next(islice(mapping, position, None))
    plain = key is None or type(key) in (str, int, bool, float)
    return f"[{reprlib.repr(key)}]" if plain else f"[<{type(key).__name__}>]"
