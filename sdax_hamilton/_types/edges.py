"""Compares the annotation of a value with that of a parameter which receives it."""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from typing import Any

from sdax_hamilton._types.check import MOST_CACHED, compile_check
from sdax_hamilton._types.containers import Container, Items, Pairs, Positions, Record
from sdax_hamilton._types.leaves import ANYTHING, Attributes, Instance, OneOf, Shape, Subclass
from sdax_hamilton._types.names import RUN_CELLS_AGAIN, namesake_note, type_name
from sdax_hamilton._types.unions import Either

_Relation = Callable[[Shape, Shape], bool]


def follows(producer: Any, consumer: Any) -> bool:
    """Whether every value that fits the producer surely fits the consumer."""
    return producer is consumer or _follows(_shape(producer), _shape(consumer))


def can_fit(producer: Any, consumer: Any) -> bool:
    """Whether some value fits both. An empty container does not count."""
    return producer is consumer or _can_fit(_shape(producer), _shape(consumer))


def explain_edge(producer: Any, consumer: Any, way_out: str = "") -> str:
    """A clause about an edge that can never fit, with no full stop unless `way_out` has one.

    That is left out for a class that was redefined, since both annotations are then right.
    """
    expected, actual = (_named_classes(_shape(hint)) for hint in (consumer, producer))
    note = namesake_note(expected, actual)
    ending = way_out and ("." if note.endswith(RUN_CELLS_AGAIN) else f". {way_out}")
    return f"expected {type_name(consumer)}, but got {type_name(producer)}{note}{ending}"


def _shape(hint: Any) -> Shape:
    return compile_check(hint).shape


@lru_cache(MOST_CACHED)
def _follows(producer: Shape, consumer: Shape) -> bool:
    return _recursive(_within, in_doubt=False)(producer, consumer)


@lru_cache(MOST_CACHED)
def _can_fit(producer: Shape, consumer: Shape) -> bool:
    return _follows(producer, consumer) or _recursive(_overlap, in_doubt=True)(producer, consumer)


def _recursive(rule: Callable[[Shape, Shape, _Relation], bool], *, in_doubt: bool) -> _Relation:
    """The relation that a rule defines. A pair that depends on itself is `in_doubt`."""
    known: dict[tuple[Shape, Shape], bool] = {}

    def relation(a: Shape, b: Shape) -> bool:
        if (a, b) not in known:
            known[a, b] = in_doubt
            known[a, b] = a is b or rule(a, b, relation)
        return known[a, b]

    return relation


def _within(a: Shape, b: Shape, within: _Relation) -> bool:
    match a, b:
        case _ if b is ANYTHING:
            return True
        case Either(), _:
            return all(within(member, b) for member in a.members)
        case _, Either():
            return any(within(a, member) for member in b.members)
        case _, Instance() if Hashable in b.classes:
            return False  # A subclass of a hashable class need not be hashable.
        case Instance(), Instance():
            return all(map(b.covers, a.classes))
        case OneOf(), Instance() | OneOf():
            return all(map(b.fits, a.values))
        case Attributes(), Attributes():
            return a.names >= b.names
        case Subclass(), Subclass():
            return within(a.bases, b.bases)
        case Container(), Instance():
            return within(a.outer, b)
        case Container(), Items():
            return within(a.outer, b.outer) and all(within(e, *b.elements) for e in a.elements)
        case Pairs(), Pairs():
            pairs = (a.outer, b.outer), (a.elements[0], b.elements[0]), (a.value, b.value)
            return all(within(*pair) for pair in pairs)
        case Positions(), Positions() if (a.fixed.keys(), not a.run) == (b.fixed.keys(), not b.run):
            return within(a.outer, b.outer) and all(map(within, a.elements, b.elements))
        case Record(), Record() if {*a.required} >= {*b.required}:
            return all(within(a.fields.get(key, ANYTHING), b.fields[key]) for key in b.fields)
    return False


def _overlap(a: Shape, b: Shape, overlap: _Relation) -> bool:
    match a, b:
        case _ if a is ANYTHING or b is ANYTHING:
            return True
        case (Either() as either, other) | (other, Either() as either):
            return not either.members or any(overlap(member, other) for member in either.members)
        case (OneOf() as literal, other) | (other, OneOf() as literal):
            return any(map(_outer(other).fits, literal.values))
        case Container(), Container():
            return overlap(a.outer, b.outer) and all(overlap(*pair) for pair in _contents(a, b))
        case Subclass(), Subclass():
            return overlap(a.bases, b.bases)
        case (Subclass(), other) | (other, Subclass()):
            return isinstance(other, Attributes) or overlap(Instance(type), other)
    a, b = _outer(a), _outer(b)
    return _reaches(a, b) or _reaches(b, a)


def _contents(a: Container, b: Container) -> Iterator[tuple[Shape, Shape]]:
    """The pairs of shapes that a value of both containers would have to satisfy.

    Hamilton passes a `TypedDict` as any dict, and a named or empty tuple as any tuple, so those
    are left to the check of the value.
    """
    match a, b:
        case _ if any(map(_is_named_or_empty_tuple, (a, b))):
            return
        case (Items() as items, other) | (other, Items() as items):
            run = other.run if isinstance(other, Positions) else None
            yield from ((items.elements[0], each) for each in other.elements if each is not run)
        case Pairs(), Pairs():
            yield from ((a.elements[0], b.elements[0]), (a.value, b.value))
        case Record(), Record():
            shared = a.fields.keys() & b.fields.keys() & {*a.required, *b.required}
            yield from ((a.fields[key], b.fields[key]) for key in shared)
        case Positions(), Positions():
            if not (a.run or b.run) and len(a.fixed) != len(b.fixed):
                yield Instance(), Instance()  # No value fits these.
            yield from ((a.fixed[index], b.fixed[index]) for index in a.fixed.keys() & b.fixed)


def _is_named_or_empty_tuple(shape: Shape) -> bool:
    return isinstance(shape, Positions) and (shape.outer.exact is not tuple or not shape.elements)


def _outer(shape: Shape) -> Shape:
    return shape.outer if isinstance(shape, Container) else shape


def _reaches(a: Shape, b: Shape) -> bool:
    """Whether one of the classes of `a`, or a subclass, may fit `b`."""
    if not isinstance(a, Instance):
        return not isinstance(b, Instance)
    by_members = isinstance(b, Attributes) or any(map(_is_structural, b.named_classes))
    for cls in a.classes:
        # A subclass could add what `b` asks for, but `int` or `list` is taken to mean just that.
        built_in = cls.__module__ == "builtins"
        may_add_members = not built_in or issubclass(cls, BaseException | type)
        if b.covers(cls) or (by_members and may_add_members):
            return True
        if not built_in and any(map(b.covers, _subclasses(cls))):
            return True
    return False


def _is_structural(cls: type) -> bool:
    return "__subclasshook__" in vars(cls) and cls is not object


def _subclasses(cls: type) -> Iterator[type]:
    subclass: type
    for subclass in type.__subclasses__(cls):
        yield subclass
        yield from _subclasses(subclass)


def _named_classes(root: Shape) -> Iterator[type]:
    shapes = dict.fromkeys(root.members)
    pending = list(shapes)
    while pending:
        shape = pending.pop()
        yield from shape.named_classes
        for part in shape.parts if isinstance(shape, Container) else ():
            unseen = [member for member in part.slot.shape.members if member not in shapes]
            shapes.update(dict.fromkeys(unseen))
            pending += unseen
