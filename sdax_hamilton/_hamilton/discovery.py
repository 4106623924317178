"""Finds the functions in modules, and the shutdowns that belong to each."""

import inspect
import types
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from sdax_hamilton._graph.model import Function
from sdax_hamilton._hamilton.signatures import SignatureReader, globals_of, layers
from sdax_hamilton.declarations import (
    HAMILTON_STAGES,
    ShutdownDeclaration,
    is_declared,
    latest_shutdown_for,
    shutdowns_of,
)


class DeclaredShutdown(NamedTuple):
    """A shutdown, with one of its declarations."""

    function: Function
    declaration: ShutdownDeclaration


def is_decorated(function: Function) -> bool:
    """Whether a function has any of Hamilton's decorators."""
    return not getattr(function, "__dict__", {}).keys().isdisjoint(HAMILTON_STAGES)


class Sources:
    """What a Driver, or a subdag within `outer`, was given."""

    def __init__(self, given: Iterable[object], outer: "Sources | None" = None) -> None:
        self._outer = outer
        self._namespaces: dict[int, _ShutdownIndex] = outer._namespaces if outer else {}
        self._unclaimed: dict[int, DeclaredShutdown] = outer._unclaimed if outer else {}
        self._claimed: set[int] = outer._claimed if outer else set()
        own: dict[int, Function] = {}
        imported: list[Function] = []
        for source in given:
            if isinstance(source, types.ModuleType):
                own.update((id(found), found) for found in _functions_in(source))
                imported += _shutdowns_in(vars(source))
            elif not (inspect.ismethod(source) and source in own.values()):
                own[id(source)] = _require_function(source)
        self.functions = [function for function in own.values() if not shutdowns_of(function)]
        self.shutdowns = [function for function in own.values() if shutdowns_of(function)]
        if outer:  # A subdag drops its modules' private functions, which may be shutdowns.
            for namespace in {id(g): g for g in map(globals_of, self.shutdowns)}.values():
                imported += (f for f in _shutdowns_in(namespace) if f.__name__.startswith("_"))
        self._given = set(own)
        self._index = _ShutdownIndex([*self.shutdowns, *imported])
        for declared in _declared(self.shutdowns):
            self._unclaimed[id(declared.declaration)] = declared

    def claim(self, function: Function) -> list[DeclaredShutdown]:
        """A function's shutdowns: from the nearest sources with any, else from its own globals.

        Raises:
            ValueError: It has one, but somewhere else.
        """
        sources: Sources | None = self
        while sources:
            if found := sources._index.of(function, sources._given, self._claimed):
                return found
            sources = sources._outer
        namespace = globals_of(function)
        if id(namespace) not in self._namespaces:
            self._namespaces[id(namespace)] = _ShutdownIndex(_shutdowns_in(namespace))
        found = self._namespaces[id(namespace)].of(function, self._given, self._claimed)
        if not found:
            _refuse_forgotten_shutdown(function)
        return found

    def refuse_unclaimed_shutdowns(self) -> None:
        """Raise `ValueError` if a shutdown was given whose function was not."""
        for key, (function, declaration) in self._unclaimed.items():
            if key not in self._claimed:
                owner = declaration.owner
                raise ValueError(
                    f"Shutdown {function.__name__!r} releases {owner.__name__!r} of module "
                    f"{owner.__module__!r}, which is not among the Driver's functions. Pass that "
                    "function or its module too. In a module, a name that starts with an "
                    "underscore is no node."
                )


class _ShutdownIndex:
    """Shutdowns, indexed by the function that they release."""

    def __init__(self, shutdowns: Iterable[Function]) -> None:
        self._by_identity: dict[int, list[DeclaredShutdown]] = defaultdict(list)
        self._by_name: dict[tuple[object, str], list[DeclaredShutdown]] = defaultdict(list)
        for declared in _declared(shutdowns):
            self._by_identity[id(declared.declaration.owner)].append(declared)
            self._by_name[_full_name(declared.declaration.owner)].append(declared)

    def of(self, function: Function, given: set[int], claimed: set[int]) -> list[DeclaredShutdown]:
        if not self._by_identity:
            return []
        fresh = [r for layer in layers(function) for r in self._by_identity.get(id(layer), ())]
        # A cell that is run again leaves `of=` pointing at the function that it replaced.
        namesakes = self._by_name.get(_full_name(function), ())
        stale = [r for r in namesakes if id(r.declaration.owner) not in given]
        claimed.update(id(r.declaration) for r in (*fresh, *stale))
        covered = {r.declaration.targets for r in fresh}
        return fresh + [r for r in stale if r.declaration.targets not in covered]


def _refuse_forgotten_shutdown(function: Function) -> None:
    for shutdown in filter(None, map(latest_shutdown_for, layers(function))):
        # One that was deleted or replaced may not have been freed yet.
        name = getattr(shutdown, "__qualname__", shutdown.__name__)
        if "." in name or shutdowns_of(globals_of(shutdown).get(name)) == shutdowns_of(shutdown):
            raise ValueError(
                f"Function {function.__name__!r} is released by the shutdown {name!r} of module "
                f"{shutdown.__module__!r}, which is not among the Driver's sources, so it would "
                "never be released. Pass that module, or that function, to the Driver too."
            )


def _full_name(function: Function) -> tuple[object, str]:
    return globals_of(function).get("__name__"), getattr(function, "__qualname__", "")


def _declared(shutdowns: Iterable[Function]) -> Iterator[DeclaredShutdown]:
    for function in {id(function): function for function in shutdowns}.values():
        for declaration in shutdowns_of(function):
            yield DeclaredShutdown(function, declaration)


def functions_among(namespace: Mapping[str, Any]) -> Iterator[Function]:
    """The values that are functions, or wrap one."""
    # A proxy or a mock answers to any attribute, or raises, so `__wrapped__` is read statically.
    for value in list(namespace.values()):
        if type(value) is types.FunctionType or (
            callable(value)
            and not issubclass(type(value), type)
            and inspect.getattr_static(value, "__wrapped__", None) is not None
            and hasattr(value, "__name__")
        ):
            yield value


def _shutdowns_in(namespace: Mapping[str, Any]) -> list[Function]:
    return [function for function in functions_among(namespace) if shutdowns_of(function)]


def _functions_in(module: types.ModuleType) -> list[Function]:
    """Its nodes and shutdowns. As in Hamilton, what it imports from its submodules counts."""
    return [
        function
        for function in functions_among(vars(module))
        if f"{function.__module__}.".startswith(f"{module.__name__}.")
        and (_is_node(function) or shutdowns_of(function))
    ]


def _is_node(function: Function) -> bool:
    if function.__name__.startswith("_"):
        return False
    if type(function) is types.FunctionType or is_declared(function):
        return True
    # Hamilton skips functions under `functools.cache`. One that cannot be a node is a helper.
    if not hasattr(function, "cache_info"):
        return False
    try:
        SignatureReader().read(function)
    except TypeError:
        return False
    return True


def _require_function(source: object) -> Function:
    if callable(source) and hasattr(source, "__name__") and not isinstance(source, type):
        return source
    if isinstance(source, Mapping):
        way_out = "Pass a configuration as config=."
    elif isinstance(source, list | tuple | set):
        way_out = "Unpack it: Driver(*sources)."
    else:
        way_out = "Pass the imported module, or the function itself."
    raise TypeError(
        f"A Driver takes modules and functions, but got {type(source).__name__}. {way_out}"
    )
