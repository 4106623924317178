"""The contents of the user's functions, classes and modules."""

import contextlib
import importlib
import importlib.util
import os
import sys
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import EnumType
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from sdax_hamilton._fingerprint.bytecode import Chain, Import, chains_in, names_in, read_code
from sdax_hamilton._fingerprint.contents import UNSET, Contents, Variable, is_same
from sdax_hamilton._fingerprint.installed import library_named
from sdax_hamilton._fingerprint.objects import member_data
from sdax_hamilton.declarations import HAMILTON_STAGES

Namespace = dict[str, Any]
_Function = tuple[CodeType, list[object], list[Variable]]
"""A function's code, its annotations, and its closure, defaults and attributes."""

# With one of these builtins, code can reach any global.
_REACH_ANYTHING = ("globals", "eval", "exec")
# What Python and libraries note on a class: where it stands, and what they derive from the rest.
_CLASS_NOTES = frozenset(
    """__module__ __qualname__ __doc__ __dict__ __weakref__ __firstlineno__ __static_attributes__
    __slotnames__ __annotations__ __annotate__ __annotate_func__ __annotations_cache__ __signature__
    __abstractmethods__ _abc_impl __subclasshook__ __protocol_attrs__ __classdictcell__
    __non_callable_proto_members__ __attrs_props__ _sa_class_manager __mapper__""".split()  # noqa: SIM905
)


class Definitions:
    """Reads definitions one level deep. What they refer to is left as a `Variable`."""

    def __init__(
        self,
        is_users: Callable[[Mapping[str, Any]], bool],
        ignore: frozenset[str],
        subject: object,
    ) -> None:
        self._is_users = is_users
        self._ignore = ignore
        self._subject = subject
        """The function whose parameters `ignore` names."""
        self._set_aside: dict[FunctionType, _Function] = {}

    def contents(self, subject: Any) -> Contents:
        """Of a variable, a function, a class or a module."""
        if type(subject) is Variable:
            # A sentinel, as in `_MISSING = object()`, is told from others by its variable's name.
            value = Contents("sentinel") if type(subject.value) is object else subject.value
            return Contents(subject.kind, (subject.name, value))
        if type(subject) is FunctionType:
            return self._function(subject)
        return self._class(subject) if isinstance(subject, type) else self._module(vars(subject))

    def set_aside(self, function: FunctionType) -> list[object] | None:
        """Keep the function as it is now, for `contents` to read later, without disassembling it.

        It gives the annotations and every variable that the contents may have. If those cannot be
        told from the names in the code alone, it gives `None`.
        """
        names, namespace = names_in(function.__code__), function.__globals__
        if names is None:
            return None
        variables: list[object] = []
        for name in names:
            value = namespace.get(name, UNSET)
            if name in _REACH_ANYTHING or name == "modules" or self._is_users_module(value):
                return None
            variables.append(Variable("global", name, namespace, value))
        _, hints, own = self._set_aside[function] = self._as_it_is(function)
        return [*variables, *hints, *own]

    def are_as_set_aside(self) -> bool:
        """Whether each function that was set aside still has what it had then."""
        for function, (code, hints, own) in self._set_aside.items():
            code_now, hints_now, own_now = self._as_it_is(function)
            then, now = (
                Contents("", [code, *hints, *own]),
                Contents("", [code_now, *hints_now, *own_now]),
            )
            if not is_same(then, now):
                return False
        return True

    def _function(self, function: FunctionType) -> Contents:
        raw, hints, own = self._set_aside.get(function) or self._as_it_is(function)
        code, namespace = read_code(raw), function.__globals__
        items = [function.__name__, code.digest, *hints]
        for chain in code.chains:
            items += self._globals(namespace, chain)
        for statement in code.imports:
            items += self._imported(namespace, statement)
        for name in code.environment:
            if name not in self._ignore:
                items.append(
                    Variable("environment variable", name, os.environ, os.environ.get(name))
                )
        return Contents("function", items + own)

    def _as_it_is(self, function: FunctionType) -> _Function:
        own: list[Variable] = []
        if function.__closure__:
            own += (
                Variable("variable", name, cell, value)
                for name, cell, value in closure_of(function)
                if name not in self._ignore
            )
        if function.__defaults__ or function.__kwdefaults__:
            own += (
                Variable("default", name, function, value)
                for name, value in defaults_of(function).items()
                if function is not self._subject or name not in self._ignore
            )
        for name, value in vars(function).items():
            if name not in HAMILTON_STAGES and (name == "__wrapped__" or name[:2] != "__"):
                own.append(Variable("attribute", name, function, value))
        return function.__code__, self._annotations(function, function.__globals__), own

    def _is_users_module(self, value: object) -> bool:
        return issubclass(type(value), ModuleType) and self._is_users(vars(value))

    def _class(self, kind: type) -> Contents:
        members = {name: value for name, value in vars(kind).items() if name not in _CLASS_NOTES}
        if isinstance(kind, EnumType):
            values: Mapping[str, Any] = kind.__members__
            members = {name: value for name, value in members.items() if not _is_sunder(name)}
            members.update({n: Contents("tuple", member_data(each)) for n, each in values.items()})
        if "__dataclass_params__" in members:
            members = {name: value for name, value in members.items() if not _is_generated(value)}
        if "__pydantic_decorators__" in members:
            members = _pydantic_members(kind, members)
        variables = [Variable("attribute", name, kind, value) for name, value in members.items()]
        hints = self._annotations(kind, getattr(sys.modules.get(kind.__module__), "__dict__", {}))
        return Contents("class", (kind.__name__, type(kind), kind.__bases__, *hints, *variables))

    def _module(self, namespace: Namespace) -> Contents:
        """All of it, for code that may take anything from it."""
        names = sorted(name for name in namespace if name[:2] != "__" or name == "__getattr__")
        return Contents(
            "module",
            [
                Variable("global", n, namespace, namespace[n])
                for n in names
                if n not in self._ignore
            ],
        )

    def _globals(self, namespace: Namespace, chain: Chain) -> Iterator[object]:
        """The global at the end of a chain that may lead through the user's modules."""
        for position, name in enumerate(chain, 1):
            value = namespace.get(name, UNSET)
            if name == "__name__" or (name in self._ignore and not _is_library(name, value)):
                return
            # What a module does not have may come from its `__getattr__`, or be its `__dict__`.
            reaches_anything = value is UNSET and (position > 1 or name in _REACH_ANYTHING)
            if reaches_anything or chain[:2] == ("sys", "modules"):
                yield self._module(namespace)
            if position == len(chain) or not self._is_users_module(value):
                yield Variable("global", name, namespace, value)
                return
            namespace = vars(value)

    def _imported(self, namespace: Namespace, statement: Import) -> Iterator[object]:
        """The user's module is imported now, or it would count only once the function has run."""
        name, level, names = statement
        library = None if level else library_named(name)
        if library and library != str(namespace.get("__name__")).partition(".")[0]:
            yield Contents("library", (library,))
            return
        try:
            name = importlib.util.resolve_name("." * level + name, namespace.get("__package__"))
            module = __import__(name, fromlist=names or ["__name__"])
        except ImportError:
            yield UNSET
            return
        for each in names:
            yield from self._globals(vars(module), (each,))
        if not names and name not in self._ignore:
            yield from {module: None, sys.modules[name.partition(".")[0]]: None}

    def _annotations(self, owner: Any, namespace: Namespace) -> list[object]:
        """Their names, themselves, and the globals that those which are text name."""
        try:
            hints = dict(getattr(owner, "__annotations__", {}))
        except NameError:  # From Python 3.14, they are evaluated now, and may name anything.
            annotationlib = importlib.import_module("annotationlib")
            hints = annotationlib.get_annotations(owner, format=annotationlib.Format.STRING)
        found = [" ".join(hints), *hints.values()]
        for text in _quoted(hints.values()):
            for chain in chains_in(text):
                if chain[0] in namespace:
                    found += self._globals(namespace, chain)
        return found


def closure_of(function: FunctionType) -> Iterator[tuple[str, CellType, object]]:
    """The name, the cell and the value of each variable that a function has closed over."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        value = UNSET
        with contextlib.suppress(ValueError):
            value = cell.cell_contents
        yield name, cell, value


def defaults_of(function: FunctionType) -> dict[str, Any]:
    """By the name of the parameter."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    by_position = zip(reversed(names), reversed(function.__defaults__ or ()), strict=False)
    return {**dict(by_position), **(function.__kwdefaults__ or {})}


def _is_library(name: str, value: object) -> bool:
    """After `import tqdm` or `from tqdm import tqdm`, to ignore `tqdm` is to ignore its version.

    That must not change the digest, or it would lose the results that it is meant to keep.
    """
    if isinstance(value, ModuleType):
        return library_named(value.__name__) == name
    return isinstance(value, type | FunctionType) and library_named(value.__module__) == name


def _quoted(hints: Iterable[Any]) -> Iterator[str]:
    """The annotations, and the parts of them, that are still text."""
    for hint in hints:
        if isinstance(hint, str):
            yield hint
        elif isinstance(hint, typing.ForwardRef):
            yield hint.__forward_arg__
        elif type(hint) is not type and typing.get_origin(hint) not in (None, typing.Literal):
            yield from _quoted(getattr(hint, "__args__", ()))


def _is_generated(member: object) -> bool:
    """Whether `dataclass` wrote this method, from the fields and options that are read anyway."""
    if type(member) is not FunctionType:
        return False
    code = getattr(vars(member).get("__wrapped__", member), "__code__", member.__code__)
    return code.co_qualname.startswith("__create_fn__")


def _is_sunder(name: str) -> bool:
    """Whether it is one of an enum's own tables, some of which fill as the enum is used."""
    return name[0] == name[-1] == "_" and name[1:2] != "_" and name != "_missing_"


def _pydantic_members(kind: Any, members: Namespace) -> Namespace:
    """A model's fields and validators, in place of the compiled schema, which holds addresses."""
    kept = {name: value for name, value in members.items() if not name.startswith("__pydantic_")}
    kept.update(members.get("__pydantic_fields__") or {})
    decorators = members["__pydantic_decorators__"]
    validators = [
        Contents("tuple", (name, each.info))
        for group in decorators.__dataclass_fields__
        for name, each in getattr(decorators, group).items()
    ]
    kept["validators"] = Contents("list", validators)  # A new list would look like a new value.
    # It goes into the JSON schema, which is often part of a prompt.
    kept["docstring"] = kind.__doc__ if "model_config" in members else None
    return kept
