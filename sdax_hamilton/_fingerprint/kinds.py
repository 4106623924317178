"""Decides how each object is read: as the user's code, as a library's name, or as data."""

import functools
import sys
from collections.abc import Mapping
from contextvars import Context, ContextVar
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from sdax_hamilton._fingerprint.bytecode import read_code
from sdax_hamilton._fingerprint.contents import UNSET, Contents, Given, Variable, attributes
from sdax_hamilton._fingerprint.definitions import closure_of, defaults_of
from sdax_hamilton._fingerprint.installed import FRAMEWORK, library_named, library_of
from sdax_hamilton._fingerprint.objects import (
    EXACT,
    Read,
    is_all_attributes,
    read_object,
    special_reader,
)

_MADE_BY_PYTHON_CODE = 1 << 9
_IMMUTABLE = 1 << 8
# The variables in which Hamilton's wrappers, and ours, keep what `value(...)` binds to parameters.
_LITERALS = ("literal_dependencies", "literals", "input_values", "resolved_kwargs")


class Kinds:
    """`own` is an installed package that counts as the user's, because the dataflow is in it."""

    def __init__(self, own: str | None, ignore: frozenset[str], by_identity: bool) -> None:
        self._by_identity = by_identity
        self._own = own
        self._ignore = ignore
        self._classes: dict[int, tuple[type, str | None, Read | None]] = {}
        self._are_all_attributes: dict[int, bool] = {}

    def is_users(self, namespace: Mapping[str, Any]) -> bool:
        return library_of(namespace) in (None, self._own)

    def describe(self, value: Any, libraries: set[str]) -> Contents | None:
        """An object's contents, or `None` if it is a definition of the user's."""
        kind = type(value)
        if kind is Contents:
            if value.kind == "library":
                libraries.add(value.items[0])
            return value  # type: ignore[no-any-return]
        if kind is Variable:
            return None
        if kind is Given:
            return Contents("given", (value.value,))
        if kind is functools.partial and _is_hamiltons(value.func):
            items = value.func, value.args, self._kept(value.keywords)
            return Contents("partial", items, is_fixed=True)
        if exact := EXACT.get(kind):
            return exact(value)
        if issubclass(kind, type):
            library = self._class(value)[1]
            return _named(library, value.__qualname__, value.__module__, libraries)
        if kind is FunctionType:
            return self._function(value, libraries)
        if kind is MethodType or kind is BuiltinFunctionType:
            return self._method(value, libraries)
        if issubclass(kind, ModuleType):
            if self.is_users(vars(value)):
                return None
            return _named(library_of(vars(value)), "", value.__name__, libraries)
        if kind is ContextVar:
            # What it holds is a request's own, so it counts for a call but not for what is shared.
            current = None if self._by_identity else value.get(UNSET)
            return Contents("context variable", (value.name, _default_of(value), current))
        if kind is CodeType:
            return Contents("code", (read_code(value).digest,))
        _, library, special = self._class(kind)
        if library:
            libraries.add(library)
        # Within a process, an object is looked at again and again, and using it must not count.
        return (special and special(value)) or read_object(
            value, is_users=library is None, with_cached=not self._by_identity
        )

    def is_all_attributes(self, kind: type) -> bool:
        """Whether an instance is sure to be unchanged while its attributes are.

        Within a process, what the user's own `__getstate__` gives is taken to follow from them.
        """
        known = self._are_all_attributes.get(id(kind))
        if known is None:
            _, library, special = self._class(kind)
            is_trusted = self._by_identity and library is None
            known = self._are_all_attributes[id(kind)] = (
                kind is not object
                and special is None
                and is_all_attributes(kind, whatever_it_pickles=is_trusted)
            )
        return known

    def _class(self, kind: type) -> tuple[type, str | None, Read | None]:
        """A class, its library if it counts by name, and any special way to read its instances."""
        known = self._classes.get(id(kind))
        if known is None:
            library = library_named(kind.__module__)
            if kind.__flags__ & (_MADE_BY_PYTHON_CODE | _IMMUTABLE) != _MADE_BY_PYTHON_CODE:
                library = library or "builtins"
            elif library == self._own or not _has_its_name(kind, kind.__module__):
                library = None  # A library may have made it to order, as `make_dataclass` does.
            known = self._classes[id(kind)] = kind, library, special_reader(kind)
        return known

    def _function(self, function: FunctionType, libraries: set[str]) -> Contents | None:
        if self.is_users(function.__globals__):
            return None
        home = library_named(function.__module__)
        if home not in (None, self._own) and _has_its_name(function, function.__module__):
            return _named(home, function.__qualname__, function.__module__, libraries)
        # A library made it, probably around a function of the user's.
        library = library_of(function.__globals__) or ""
        libraries.add(library)
        if function.__globals__["__name__"] == "functools" and "registry" in vars(function):
            return Contents("singledispatch", (vars(function)["registry"],))
        held = {name: value for name, _, value in closure_of(function)} | defaults_of(function)
        if library in FRAMEWORK:
            held = {name: self._bound(name, value) for name, value in held.items()}
        elif "__wrapped__" in vars(function):
            held["__wrapped__"] = vars(function)["__wrapped__"]
        code = function.__code__
        # Two lambdas of one library function have the same name.
        which = read_code(code).digest.hex() if code.co_name == "<lambda>" else ""
        kind = f"{library} {code.co_qualname}{which}"
        return attributes(kind, held, is_fixed=library in FRAMEWORK or library == "contextlib")

    def _bound(self, name: str, value: Any) -> Any:
        if name.endswith(_LITERALS) and isinstance(value, dict):
            plain = {key: _literal(each) for key, each in self._kept(value).items()}
            return Given(plain)
        return Given(value) if name == "_value" else value

    def _kept(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if name not in self._ignore}

    def _method(self, method: Any, libraries: set[str]) -> Contents | None:
        owner, name = method.__self__, getattr(method, "__name__", "")
        # A function of an extension is bound to its module, or to some record of its own.
        if type(method) is BuiltinFunctionType and (owner is None or method.__module__):
            module = method.__module__ or "builtins"
            return _named(library_named(module) or module, method.__qualname__, module, libraries)
        module = type(owner).__module__
        if module == "random" and getattr(sys.modules[module], name, None) is method:
            return _named(module, name, module, libraries)  # As if written `random.choice`.
        return Contents("method", (getattr(method, "__func__", name), owner), is_fixed=True)


def _named(library: str | None, name: str, module: str, libraries: set[str]) -> Contents | None:
    if library is None:
        return None
    libraries.add(library)
    return Contents(f"name {module}:{name}", is_fixed=True)


def _default_of(variable: ContextVar[object]) -> object:
    try:
        return Context().run(variable.get)
    except LookupError:
        return UNSET


def _has_its_name(definition: Any, module: str) -> bool:
    found: Any = sys.modules.get(module)
    for name in definition.__qualname__.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found) is definition or found is definition


def _is_hamiltons(function: object) -> bool:
    return type(function) is FunctionType and library_of(function.__globals__) == "hamilton"


def _literal(bound: Any) -> Any:
    return bound.value if type(bound).__name__ == "LiteralDependency" else bound
