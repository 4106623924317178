"""Shapes that judge a value without looking inside it."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from operator import countOf
from typing import TYPE_CHECKING, Any

from sdax_hamilton._types.twins import inherits_a_twin

if TYPE_CHECKING:
    from sdax_hamilton._types.walk import Walk

Column = Collection[Any]

_ALSO_FIT: dict[type, tuple[type, ...]] = {float: (int,), complex: (float, int)}


class Shape:
    """What an annotation asks of a value."""

    exact: type | None = None
    """A class whose own instances all fit."""
    is_leaf = True
    """Whether `fits` is the whole check."""
    is_flat = True
    """Whether one value can be checked without a `Walk`."""
    named_classes: Iterable[type] = ()
    """The classes that the shape itself mentions."""

    def fits(self, value: object) -> bool:
        """Check one value of a flat shape."""
        return self.all_fit((value,), None)

    def covers(self, cls: type) -> bool:
        """Whether being of this class is enough to fit."""
        return False

    def all_fit(self, values: Column, walk: Walk | None) -> bool:
        """Check a column. Nested contents are queued on the walk, which judges them later."""
        if countOf(map(type, values), self.exact) == len(values):
            return True
        doubtful = {cls for cls in set(map(type, values)) if not self.covers(cls)}
        return not doubtful or all(self.fits(value) for value in values if type(value) in doubtful)

    @property
    def members(self) -> tuple[Shape, ...]:
        """The members of a union; any other shape is its own only member."""
        return (self,)


class _Anything(Shape):
    def fits(self, value: object) -> bool:
        return True

    def all_fit(self, values: Column, walk: Walk | None) -> bool:
        return True


ANYTHING = _Anything()


class Instance(Shape):
    """An instance of one of some classes, or a number that stands for one."""

    def __init__(self, *classes: type) -> None:
        self.classes = classes + tuple(also for cls in classes for also in _ALSO_FIT.get(cls, ()))
        self.exact = classes[0] if classes else None
        self.named_classes = self.classes

    def fits(self, value: object) -> bool:
        return isinstance(value, self.classes) or self.covers(type(value))

    def covers(self, cls: type) -> bool:
        try:
            return (
                issubclass(cls, self.classes)
                or issubclass(_stands_for(cls), self.classes)
                or inherits_a_twin(cls, self.classes)
            )
        except TypeError:  # A metaclass may answer only for instances.
            return False


class Attributes(Shape):
    """A value with every member of a protocol. No property is run to find out."""

    def __init__(self, names: frozenset[str]) -> None:
        self.names = names

    def fits(self, value: object) -> bool:
        cls = type(value)
        return all(_defines(cls, name) or _carries(value, name) for name in self.names)

    def covers(self, cls: type) -> bool:
        return all(_defines(cls, name) for name in self.names)


class OneOf(Shape):
    """One of the values of a `Literal`. `True` is not `1`, and neither is `1.0`."""

    def __init__(self, values: Iterable[object]) -> None:
        self.values = tuple(values)
        self._by_class: dict[type, list[object]] = {}
        for value in self.values:
            self._by_class.setdefault(type(value), []).append(value)
        self.named_classes = self._by_class

    def fits(self, value: object) -> bool:
        return value in self._choices(type(value))

    def all_fit(self, values: Column, walk: Walk | None) -> bool:
        classes = set(map(type, values))
        if len(classes) == 1:
            return all(map(self._choices(classes.pop()).__contains__, values))
        return all(map(self.fits, values))

    def _choices(self, cls: type) -> list[object]:
        for base in _stands_for(cls).__mro__:
            if base in self._by_class or base is bool:
                return self._by_class.get(base, [])
        return []


class Subclass(Shape):
    """A class, as `type[X]` asks for."""

    def __init__(self, bases: Iterable[Instance]) -> None:
        self.bases = Instance(*(cls for base in bases for cls in base.classes))
        self.named_classes = self.bases.classes

    def fits(self, value: object) -> bool:
        cls = getattr(value, "__origin__", value)  # `list[int]` will do for `type[list]`.
        return isinstance(cls, type) and self.bases.covers(cls)


def _stands_for(cls: type) -> type:
    """The Python class that a NumPy scalar stands for; any other class itself."""
    if cls.__module__ != "numpy":
        return cls
    import datetime

    # By name, so that NumPy need not be imported.
    scalars: dict[str, type] = {
        "bool": bool,
        "bool_": bool,
        "integer": int,
        "floating": float,
        "complexfloating": complex,
        "datetime64": datetime.datetime,
        "timedelta64": datetime.timedelta,
    }
    return next((scalars[base.__name__] for base in cls.__mro__ if base.__name__ in scalars), cls)


def _defines(cls: type, name: str) -> bool:
    for base in cls.__mro__:
        if name in base.__dict__:
            # `__hash__ = None` and the like take a method away.
            return base.__dict__[name] is not None or not name.startswith("__")
    return False


def _carries(value: object, name: str) -> bool:
    try:
        return getattr(value, name) is not None or not name.startswith("__")
    except Exception:  # Not every `__getattr__` raises AttributeError.
        return False
