"""Short names for annotations, and notes on classes that share one."""

import reprlib
from collections.abc import Iterable
from enum import Enum
from typing import Any, ForwardRef, get_args, get_origin

from sdax_hamilton._types.hints import UNIONS, spellings, unqualified

RUN_CELLS_AGAIN = "Re-run the cells that use it, then build the Driver again"
_MOST_ARGUMENTS = 12


def type_name(hint: Any) -> str:
    """The hint as people write it, without modules: `list[int]`, `Connection | None`."""
    hint = unqualified(hint)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is None:
        return _plain_name(hint)
    if origin in UNIONS:
        return _joined(map(type_name, arguments), " | ")
    if origin in spellings("Literal"):
        return f"Literal[{_joined(map(_literal_name, arguments))}]"
    if origin in spellings("Unpack"):
        return f"*{type_name(arguments[0])}"
    name = "*" * (getattr(hint, "__unpacked__", False) is True) + _plain_name(origin)
    if name == "ndarray" and len(arguments) == 2 and get_args(arguments[1]):
        return f"NDArray[{type_name(get_args(arguments[1])[0])}]"
    if not hasattr(hint, "__args__"):  # A bare `typing.List`.
        return name
    return f"{name}[{_joined(map(type_name, arguments)) or '()'}]"


def namesake_note(expected: Iterable[type], actual: Iterable[type]) -> str:
    """A sentence to follow a clause, if two different classes have one name; else empty."""
    by_name = {cls.__qualname__: cls for cls in expected}
    for cls in (base for subclass in actual for base in subclass.__mro__):
        name = cls.__qualname__
        namesake = by_name.get(name, cls)
        if namesake is cls:
            continue
        if namesake.__module__ != cls.__module__:
            return f". {cls.__module__}.{name} is not {namesake.__module__}.{name}"
        return (
            f". There are two classes named {name}: it was redefined, as when a cell is run again. "
            + RUN_CELLS_AGAIN
        )
    return ""


def _plain_name(hint: Any) -> str:
    if hint is None or hint is type(None):
        return "None"
    if hint is ...:
        return "..."
    if isinstance(hint, list | tuple):
        return f"[{_joined(map(type_name, hint))}]"
    if isinstance(hint, ForwardRef):
        return hint.__forward_arg__
    name = hint if isinstance(hint, str) else getattr(hint, "__name__", None)
    return name if isinstance(name, str) else reprlib.repr(hint)


def _literal_name(value: object) -> str:
    return f"{type(value).__name__}.{value.name}" if isinstance(value, Enum) else repr(value)


def _joined(names: Iterable[str], separator: str = ", ") -> str:
    listed = list(names)
    return separator.join(listed[:_MOST_ARGUMENTS] + ["..."] * (len(listed) > _MOST_ARGUMENTS))
