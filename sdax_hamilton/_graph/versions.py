"""Tells whether the function behind a node has been rewritten."""

import inspect
from types import CodeType
from typing import NamedTuple

from sdax_hamilton._graph.model import Node

_PLAIN = (bool, bytes, float, int, str, type(None))


class Version(NamedTuple):
    """A node's function as it stood at some time. `%autoreload` changes functions in place."""

    code: CodeType | None
    defaults: tuple[object, ...]

    def matches(self, other: "Version") -> bool:
        """Whether the two do the same, wherever in a file or cell they were written."""
        return _meaning(self.code) == _meaning(other.code) and all(
            one == another
            for one, another in zip(self.defaults, other.defaults, strict=False)
            if type(one) in _PLAIN and type(another) in _PLAIN
        )


def version_of(node: Node) -> Version:
    """The node's function as it stands now."""
    function = node.origin or node.function
    if hasattr(function, "__wrapped__"):
        function = inspect.unwrap(function)
    defaults = getattr(function, "__defaults__", None) or ()
    if keyword_defaults := getattr(function, "__kwdefaults__", None):
        defaults += tuple(keyword_defaults.values())
    return Version(getattr(function, "__code__", None), defaults)


def _meaning(constant: object) -> object:
    if not isinstance(constant, CodeType):
        return type(constant), constant
    constants = tuple(map(_meaning, constant.co_consts))
    return constant.co_code, constant.co_names, constant.co_varnames, constants
