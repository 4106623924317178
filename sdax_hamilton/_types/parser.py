"""Turns an annotation into a shape."""

import collections
import types
import typing
from abc import ABCMeta
from collections import abc
from collections.abc import Hashable, Iterator
from typing import Any, NotRequired, Required, get_args, get_origin

from sdax_hamilton._types import hints
from sdax_hamilton._types.containers import Container, Items, Pairs, Positions, Record, Slot
from sdax_hamilton._types.leaves import ANYTHING, Attributes, Instance, OneOf, Shape, Subclass
from sdax_hamilton._types.unions import union

_COLLECTIONS = (
    *(list, set, frozenset, collections.deque, collections.UserList, collections.Counter),
    *(abc.Iterable, abc.Reversible, abc.Collection, abc.Sequence, abc.MutableSequence),
    *(abc.Set, abc.MutableSet, abc.KeysView, abc.ValuesView),
)
_MAPPINGS = (
    *(dict, collections.defaultdict, collections.OrderedDict, collections.ChainMap),
    *(collections.UserDict, types.MappingProxyType, abc.Mapping, abc.MutableMapping),
)
# No real file inherits from these, so a file is known by its `read` or `write`.
_FILES = (typing.IO, typing.TextIO, typing.BinaryIO)
# Past these, a container gets an outer check only. Only an ever-growing alias should get there.
_DEEPEST = 60
_MOST_CONTAINERS = 2_000


def parse(hint: Any) -> Shape:
    """The shape of a hint. What is not understood fits anything."""
    return _Parser().slot(hint, None).shape


class _Parser:
    def __init__(self) -> None:
        self._containers: dict[Hashable, tuple[Container, Any, Any]] = {}
        self._depth = 0

    def slot(self, hint: Any, owner: Any) -> Slot:
        members = hints.alternatives(hint, owner)
        return Slot(hint, union(shape for member in members for shape in self._shapes(*member)))

    def _shapes(self, hint: Any, owner: Any) -> Iterator[Shape]:
        cls, arguments = hints.origin_of(hint), get_args(hint)
        if get_origin(hint) in hints.spellings("Literal"):
            yield OneOf(arguments)
        elif not isinstance(cls, type) or cls is Any or cls is object:
            yield ANYTHING
        elif cls in _FILES:
            yield from (Attributes(frozenset({name})) for name in ("read", "write"))
        elif (members := _protocol_members(cls)) is not None:
            yield Attributes(members)
        elif cls is type and arguments:
            yield _subclass(self.slot(arguments[0], owner).shape)
        elif (empty := _empty_container(hint)) is not None:
            yield self._container(empty, hint, owner)
        else:
            yield _instance(cls)

    def _container(self, container: Container, hint: Any, owner: Any) -> Shape:
        key = (hints.identity(hint), hints.identity(owner))
        if key in self._containers:
            container = self._containers[key][0]
        elif self._depth == _DEEPEST or len(self._containers) == _MOST_CONTAINERS:
            return container.outer
        else:
            self._containers[key] = container, hint, owner  # The key is good while they live.
            self._depth += 1
            self._fill(container, hint, owner)
            self._depth -= 1
        asks_nothing = container.is_flat and not container.parts
        return container.outer if asks_nothing and type(container) in (Items, Pairs) else container

    def _fill(self, container: Container, hint: Any, owner: Any) -> None:
        cls, arguments = hints.origin_of(hint), get_args(hint)
        if isinstance(container, Record):
            fields = _fields(cls, hint)
            required = (key for key, field in fields.items() if _is_required(cls, key, field))
            container.fill({key: self.slot(field, hint) for key, field in fields.items()}, required)
        elif isinstance(container, Pairs):
            container.fill(self.slot(arguments[0], owner), self.slot(arguments[1], owner))
        elif isinstance(container, Items):
            item = types.GenericAlias(tuple, arguments) if cls is abc.ItemsView else arguments[0]
            container.fill(self.slot(item, owner))
        elif isinstance(container, Positions) and cls is tuple:
            self._fill_tuple(container, arguments, owner)
        elif isinstance(container, Positions):
            definer = next(base for base in cls.__mro__ if "_fields" in vars(base))
            fields = _fields(definer, hint)
            container.fill([self.slot(fields.get(name, Any), definer) for name in cls._fields])

    def _fill_tuple(self, container: Positions, arguments: tuple[Any, ...], owner: Any) -> None:
        head: list[Slot] = []
        tail: list[Slot] = []
        run = None
        for hint, repeats in _spread(arguments):
            if repeats:
                run = self.slot(hint, owner)
            else:
                (tail if run else head).append(self.slot(hint, owner))
        container.fill(head, run, tail)


def _empty_container(hint: Any) -> Container | None:
    cls, arguments = hints.origin_of(hint), get_args(hint)
    if _is_typed_dict(cls):
        return Record(dict)
    if cls is tuple and hasattr(hint, "__args__"):
        return Items(cls) if arguments[1:] == (...,) else Positions(cls)
    if issubclass(cls, tuple) and isinstance(getattr(cls, "_fields", None), tuple):
        return Positions(cls)
    if cls in _MAPPINGS and len(arguments) == 2:
        return Pairs(cls)
    if (cls in _COLLECTIONS and len(arguments) == 1) or (cls is abc.ItemsView and arguments):
        return Items(cls)
    return None


def _instance(cls: type) -> Shape:
    # Pydantic makes a subclass of `Model[int]`, which a plain `Model(...)` is no instance of.
    cls = vars(cls).get("__pydantic_generic_metadata__", {}).get("origin") or cls
    if cls.__module__.startswith("pandera.typing"):
        # These only carry a schema: the value is the plain frame or series.
        cls = next(b for b in cls.__mro__ if not b.__module__.startswith(("pandera", "typing")))
    try:
        isinstance(None, cls)
    except Exception:  # Some classes cannot be used with `isinstance`.
        return ANYTHING
    return ANYTHING if cls is object else Instance(cls)


def _subclass(shape: Shape) -> Shape:
    outers = [m.outer if isinstance(m, Container) else m for m in shape.members]
    bases = [outer for outer in outers if isinstance(outer, Instance)]
    return Subclass(bases if len(bases) == len(outers) else [Instance(object)])


def _spread(arguments: tuple[Any, ...]) -> Iterator[tuple[Any, bool]]:
    """A tuple's arguments with `Unpack` undone: each hint, and whether it repeats."""
    if arguments[1:] == (...,):
        yield arguments[0], True
        return
    for argument in arguments:
        if get_origin(argument) in hints.spellings("Unpack"):
            inner = hints.unwrap(get_args(argument)[0])
            yield from _spread(get_args(inner) if get_origin(inner) is tuple else (Any, ...))
        elif getattr(argument, "__unpacked__", False) is True:
            yield from _spread(get_args(argument) if get_origin(argument) is tuple else (Any, ...))
        else:
            yield argument, False


def _fields(cls: type, hint: Any) -> dict[str, Any]:
    written = _annotations(cls)
    fields = {
        name: hints.specialised(hints.resolved(field, cls), hint) for name, field in written.items()
    }
    for base in getattr(cls, "__orig_bases__", ()):
        if _is_typed_dict(get_origin(base)):  # A generic base has arguments of its own.
            fields |= _fields(get_origin(base), hints.specialised(base, hint))
    return fields


def _is_required(cls: Any, key: str, field: Any) -> bool:
    # With postponed annotations, the class itself overlooks `Required` and `NotRequired`.
    while get_origin(field) in hints.spellings("Annotated", "ReadOnly"):
        field = get_args(field)[0]
    if get_origin(field) in (Required, NotRequired):
        return get_origin(field) is Required
    unresolved = str(_annotations(cls)[key]) if field is Any else ""
    return key in cls.__required_keys__ and "NotRequired[" not in unresolved


# Most annotations need nothing from `typing_extensions`, which is slow to import. Protocols and
# typed dicts can be ruled out without it, as they have metaclasses of their own.


def _protocol_members(cls: type) -> frozenset[str] | None:
    if type(cls) in (type, ABCMeta):
        return None
    from typing_extensions import get_protocol_members, is_protocol

    return get_protocol_members(cls) if is_protocol(cls) else None


def _is_typed_dict(cls: Any) -> bool:
    if type(cls) in (type, ABCMeta):
        return False
    from typing_extensions import is_typeddict

    return is_typeddict(cls)


def _annotations(cls: type) -> dict[str, Any]:
    from typing_extensions import Format, get_annotations

    return get_annotations(cls, format=Format.FORWARDREF)
