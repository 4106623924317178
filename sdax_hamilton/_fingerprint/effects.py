"""What some nodes' code does to a variable, or to a value that they are given."""

import inspect
from collections import deque
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

from sdax_hamilton._fingerprint.bytecode import Chain, parameters_of
from sdax_hamilton._fingerprint.contents import Variable
from sdax_hamilton._fingerprint.installed import library_of
from sdax_hamilton._fingerprint.reader import Reader, innermost
from sdax_hamilton._fingerprint.uses import Effect, Use, adds, uses_in
from sdax_hamilton._graph.model import Node

_SCOPES = {"global": ("global", "member"), "variable": ("variable",), "attribute": ("attribute",)}
_UNKNOWN = Effect.MAY_CHANGE | Effect.READS


class Effects:
    """Of these nodes, their shutdowns, and all the code that they reach."""

    def __init__(self, nodes: Iterable[Node], reader: Reader) -> None:
        self._nodes = list(nodes)
        seen: set[Any] = set()
        shutdowns = [n.cleanup.shutdown for n in self._nodes if n.cleanup and n.cleanup.shutdown]
        parts = [
            *(part for node in self._nodes for part in reader.node_parts(node, seen)),
            *(part for each in shutdowns for part in reader.value_parts(each, "", seen)),
        ]
        self.paths = {path for part in parts for path in part.paths}
        """The files and folders that the code may name."""
        self.needs = {need.source for node in self._nodes for need in node.needs}
        self._users: dict[tuple[str, str], list[FunctionType]] = {}
        for function in (part.subject for part in parts if type(part.subject) is FunctionType):
            for key in uses_in(function.__code__):
                self._users.setdefault(key, []).append(function)

    def on_variable(self, variable: Variable) -> Effect:
        if variable.kind == "default":
            return _on_parameter(variable.holder, variable.name, variable.value, set())
        effect = Effect.NONE
        for key in ((scope, variable.name) for scope in _SCOPES.get(variable.kind, ())):
            for function in self._users.get(key, ()):
                for use in uses_in(function.__code__)[key]:
                    effect |= _resolved(use, function, variable.value, set())
        return effect

    def on_given(self, name: str, value: object) -> Effect:
        """On an input or a config value."""
        effect = Effect.NONE
        for node in self._nodes:
            if any(need.source == name for need in node.needs):
                effect |= _on_parameter(innermost(node.function), name, value, set())
        return effect


def _on_parameter(
    function: FunctionType | None, place: int | str, value: object, seen: set[Any]
) -> Effect:
    if function is None:
        return _UNKNOWN
    code = function.__code__
    if isinstance(place, int):
        place = code.co_varnames[place] if place < code.co_argcount else ""
    if place not in parameters_of(code):
        return _UNKNOWN
    if (code, place) in seen:
        return Effect.NONE
    seen.add((code, place))
    effect = Effect.NONE
    for use in uses_in(code).get(("local", place), ()):
        effect |= _resolved(use, function, value, seen)
    return effect & ~Effect.REBINDS


def _resolved(use: Use, caller: FunctionType, value: object, seen: set[Any]) -> Effect:
    """The effect of a use, after a look into the user's function or method that it calls."""
    if use.method:
        called = inspect.getattr_static(type(value), use.method, None)
    else:
        called = _look_up(use.callee, caller.__globals__)
    function = innermost(called) if isinstance(called, FunctionType) else None
    if function is None or library_of(function.__globals__):
        is_container = isinstance(value, list | dict | set | deque)
        return Effect.CHANGES if is_container and adds(use.method) else use.effect
    return _on_parameter(function, use.parameter, value, seen)


def _look_up(chain: Chain, namespace: dict[str, Any]) -> object:
    found = None
    for name in chain:
        found = namespace.get(name)
        namespace = vars(found) if type(found) is ModuleType else {}
    return found
