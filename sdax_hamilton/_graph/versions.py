"""Tells whether the function behind a node has been rewritten."""

import dataclasses
import inspect
from collections.abc import Iterable
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

from sdax_hamilton._graph.model import Node

_PLAIN = (bytes, complex, Enum, float, int, PurePath, str, type(None))
_MODULES_OF_PLAIN_VALUES = ("datetime", "decimal", "fractions", "numpy", "uuid")
_MOST_DEPTH = 16
# Where Hamilton's decorators list the `value(...)` and `source(...)` that they bind.
_BINDING_STAGES = ("expand", "inject", "generate", "transform")


class Version(NamedTuple):
    """A node's function as it stood at some time. `%autoreload` changes functions in place."""

    code: CodeType | None
    defaults: tuple[object, ...] | None
    keyword_defaults: dict[str, object] | None
    decorated: object

    def matches(self, other: "Version") -> bool:
        """Whether the two do the same, wherever in a file or cell they were written."""
        return not differ(self._parts(), other._parts())

    def _parts(self) -> tuple[object, ...]:
        decorators = [getattr(self.decorated, stage, None) for stage in _BINDING_STAGES]
        return self.code, self.defaults, self.keyword_defaults, decorators


def version_of(node: Node) -> Version:
    """The node's function as it stands now."""
    function = decorated = node.origin or node.function
    if hasattr(function, "__wrapped__"):
        function = inspect.unwrap(function)
    return Version(
        getattr(function, "__code__", None),
        getattr(function, "__defaults__", None),
        getattr(function, "__kwdefaults__", None),
        decorated,
    )


def differ(one: Any, other: Any, depth: int = _MOST_DEPTH) -> bool:
    """Whether two values plainly differ. Other objects than code and data go by their class name.

    A cell that is run again makes new objects, and those seldom compare equal to the old.
    """
    if one is other or not depth:
        return False
    if type(one).__qualname__ != type(other).__qualname__:
        return True
    if isinstance(one, _PLAIN) or type(one).__module__ in _MODULES_OF_PLAIN_VALUES:
        return repr(one) != repr(other)
    if isinstance(one, frozenset | set):
        return bool(_plain(one) ^ _plain(other))
    ours, theirs = _members(one), _members(other)
    return len(ours) != len(theirs) or any(
        differ(a, b, depth - 1) for a, b in zip(ours, theirs, strict=True)
    )


def _plain(values: Iterable[object]) -> set[str]:
    return {repr(value) for value in values if isinstance(value, _PLAIN)}


def _members(value: object) -> list[Any] | tuple[Any, ...]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return sorted(value.items(), key=lambda pair: repr(pair[0]))
    if isinstance(value, CodeType):
        names = value.co_names, value.co_varnames, value.co_freevars
        return value.co_code, value.co_exceptiontable, names, value.co_consts
    if isinstance(value, FunctionType):
        return value.__code__, value.__defaults__, value.__kwdefaults__
    if isinstance(value, type):
        return (value.__qualname__,)
    if dataclasses.is_dataclass(value):
        return [getattr(value, f.name, None) for f in dataclasses.fields(value) if f.compare]
    is_record = isinstance(value, SimpleNamespace) or hasattr(type(value), "model_fields")
    if is_record or type(value).__module__.startswith("hamilton.function_modifiers"):
        return list(getattr(value, "__dict__", {}).values())
    return ()
