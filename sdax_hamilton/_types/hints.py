"""Reads annotations: sees through wrappers, aliases, unions and forward references."""

import dataclasses
import functools
import importlib
import operator
import sys
import types
import typing
from collections.abc import Hashable, Iterator
from typing import Any, ForwardRef, TypeVar, get_args, get_origin

UNIONS = (typing.Union, types.UnionType)
_QUALIFIERS = ("Annotated", "ClassVar", "Final", "NotRequired", "ReadOnly", "Required")
# An alias such as `type A[T] = list[A[tuple[T, T]]]` never stops growing.
_LONGEST_ARGUMENTS = 1_000


def spellings(*names: str) -> tuple[Any, ...]:
    """These names of `typing`, and of `typing_extensions` if anyone has imported it to use them."""
    return _spellings(names, "typing_extensions" in sys.modules)


@functools.cache
def _spellings(names: tuple[str, ...], with_extensions: bool) -> tuple[Any, ...]:
    modules = (
        [typing, importlib.import_module("typing_extensions")] if with_extensions else [typing]
    )
    return tuple(vars(module)[name] for module in modules for name in names if name in vars(module))


def identity(hint: Any) -> Hashable:
    """A key made of ids, valid while the hint lives. A user's hint may not hash or compare."""
    kind = type(hint)
    if kind is types.GenericAlias:
        return (id(hint.__origin__), hint.__unpacked__, *map(identity, hint.__args__))
    if kind is types.UnionType:
        return tuple(map(identity, hint.__args__))
    return id(hint)


def origin_of(hint: Any) -> Any:
    """`list` for both `list` and `list[int]`."""
    return get_origin(hint) or hint


def unwrap(hint: Any) -> Any:
    """The hint without `Annotated`, `Final` and the like, and without an alias at the top."""
    aliases = []
    while isinstance(alias := origin_of(hint := unqualified(hint)), spellings("TypeAliasType")):
        if alias in aliases:
            return Any
        aliases.append(alias)
        hint = _aliased(hint)
    return hint


def unqualified(hint: Any) -> Any:
    """The hint without `Annotated`, `Final` and the like."""
    while get_origin(hint) in spellings(*_QUALIFIERS):
        hint = get_args(hint)[0]
    return hint.type if isinstance(hint, dataclasses.InitVar) else hint


def exception_classes(hint: Any) -> tuple[type[BaseException], ...]:
    """The exception classes among the members of a union."""
    origins = (origin_of(member) for member, _ in alternatives(hint))
    return tuple(cls for cls in origins if isinstance(cls, type) and issubclass(cls, BaseException))


def alternatives(
    hint: Any, owner: Any = None, within: tuple[Hashable, ...] = ()
) -> Iterator[tuple[Any, Any]]:
    """Each thing that a value of the hint may be, with its owner.

    The owner is the alias, class or type variable in whose definition the hint was written, or
    the forward reference that led to it.
    """
    hint = unqualified(hint)
    origin = origin_of(hint)
    if isinstance(hint, str | ForwardRef):
        name: Hashable = getattr(hint, "__forward_arg__", hint)
    else:
        name = id(origin)
    if name in within:  # As in `type A = A | int`.
        yield Any, owner
    elif get_origin(hint) in UNIONS:
        for member in get_args(hint):
            yield from alternatives(member, owner, within)
    elif isinstance(hint, str | ForwardRef):
        yield from alternatives(resolved(hint, owner), owner or hint, (*within, name))
    elif isinstance(origin, spellings("TypeAliasType")):
        yield from alternatives(_aliased(hint), hint, (*within, name))
    elif isinstance(hint, TypeVar):
        for member in _limits(hint):
            yield from alternatives(member, hint, (*within, name))
    elif isinstance(hint, typing.NewType):
        yield from alternatives(hint.__supertype__, hint, (*within, name))
    elif hint is None:
        yield type(None), owner
    elif hint is typing.LiteralString:
        yield str, owner
    elif get_origin(hint) in spellings("TypeGuard", "TypeIs"):
        yield bool, owner
    elif not any(hint is bottom for bottom in spellings("Never", "NoReturn")):
        yield hint, owner


def resolved(hint: Any, owner: Any) -> Any:
    """What a forward reference names where its owner was defined; `Any` if nothing."""
    if not isinstance(hint, str | ForwardRef):
        return hint
    definer = origin_of(owner)
    module = sys.modules.get(_home(hint) or _home(definer) or "")
    named = (definer, *_parameters(definer)) if hasattr(definer, "__name__") else ()
    own_names = {thing.__name__: thing for thing in named}
    if module is None and not own_names:
        return Any
    text = hint if isinstance(hint, str) else hint.__forward_arg__
    try:
        return specialised(eval(text, getattr(module, "__dict__", {}), own_names), owner)
    except Exception:
        return Any


def anchored(hint: Any, module: str) -> Any:
    """The hint, with the forward references left in it tied to the module that defines them.

    `get_type_hints` leaves one at the heart of `Json = int | list["Json"]`.
    """
    if isinstance(hint, ForwardRef):
        return ForwardRef(hint.__forward_arg__, module=hint.__forward_module__ or module)
    before = getattr(hint, "__args__", ()) if get_origin(hint) else ()
    after = tuple(anchored(argument, module) for argument in before)
    if all(map(operator.is_, before, after)):
        return hint
    if get_origin(hint) in UNIONS:
        return typing.Union[after]  # noqa: UP007 (not every hint supports `|`)
    if isinstance(hint, types.GenericAlias):
        rebuilt = types.GenericAlias(get_origin(hint), after)
        return next(iter(rebuilt)) if hint.__unpacked__ else rebuilt
    return hint.copy_with(after)


def specialised(hint: Any, generic: Any) -> Any:
    """A hint from the definition of `Box[T]`, with the arguments of `generic`, say `Box[int]`."""
    parameters, arguments = _parameters(origin_of(generic)), get_args(generic)
    if not arguments or not all(isinstance(parameter, TypeVar) for parameter in parameters):
        return hint
    if len(repr(arguments)) > _LONGEST_ARGUMENTS:
        return Any
    bound = dict(zip(parameters, arguments, strict=False))
    if isinstance(hint, TypeVar):
        return bound.get(hint, hint)
    if get_origin(hint) is None or not (free := getattr(hint, "__parameters__", ())):
        return hint
    try:
        return hint[tuple(bound.get(parameter, parameter) for parameter in free)]
    except TypeError:
        return hint


def _home(thing: Any) -> str | None:
    if isinstance(thing, ForwardRef):
        return thing.__forward_module__
    return getattr(thing, "__module__", None)


def _parameters(generic: Any) -> tuple[Any, ...]:
    return getattr(generic, "__type_params__", ()) or getattr(generic, "__parameters__", ())


def _aliased(hint: Any) -> Any:
    alias = origin_of(hint)
    try:
        value = alias.__value__
    except Exception:  # Evaluated only now, so it may name what only a type checker imports.
        return Any
    return specialised(resolved(value, alias), hint)


def _limits(variable: Any) -> tuple[Any, ...]:
    try:
        return variable.__constraints__ or (variable.__bound__ or Any,)
    except Exception:  # Evaluated only now, as an alias is, so it may name what is missing.
        return (Any,)


def declared_classes(hint: Any) -> list[type]:
    """The classes that the hint's values may have, but for `None`. The unknown is `object`."""
    origins = [hint] if type(hint) is type else [origin_of(each) for each, _ in alternatives(hint)]
    literals = spellings("Literal")
    return [
        origin if isinstance(origin, type) and origin is not Any else object
        for origin in origins
        if origin is not type(None) and not any(origin is literal for literal in literals)
    ]
