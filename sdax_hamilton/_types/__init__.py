"""What an annotation asks of a value, and whether an edge between two annotations can fit."""

import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Check:
    fits: Callable[[object], bool]
    exact: type | None
    explain: Callable[[object], str]


def unwrap(hint: Any) -> Any:
    while typing.get_origin(hint) in (typing.Annotated, typing.Final):
        hint = typing.get_args(hint)[0]
    return hint


def _classes(hint: Any) -> tuple[type, ...]:
    hint = unwrap(hint)
    origin = typing.get_origin(hint) or (type(None) if hint is None else hint)
    if origin in (typing.Union, types.UnionType):
        return tuple(cls for member in typing.get_args(hint) for cls in _classes(member))
    if origin is Any or not isinstance(origin, type) or getattr(origin, "_is_protocol", False):
        return (object,)
    return (
        (dict,) if typing.is_typeddict(origin) else (float, int) if origin is float else (origin,)
    )


def type_name(hint: Any) -> str:
    return hint.__name__ if isinstance(hint, type) else repr(hint)


def compile_check(hint: Any) -> Check:
    classes = _classes(hint)
    return Check(
        lambda value: isinstance(value, classes),
        classes[0],
        lambda value: f"expected {type_name(hint)}, but got {type(value).__name__}",
    )


def follows(producer: Any, consumer: Any) -> bool:
    return all(issubclass(cls, _classes(consumer)) for cls in _classes(producer))


def can_fit(producer: Any, consumer: Any) -> bool:
    return any(
        issubclass(a, b) or issubclass(b, a) for a in _classes(producer) for b in _classes(consumer)
    )


def explain_edge(producer: Any, consumer: Any) -> str:
    return f"expected {type_name(consumer)}, but got {type_name(producer)}"


def exception_classes(hint: Any) -> tuple[type[BaseException], ...]:
    return tuple(cls for cls in _classes(hint) if issubclass(cls, BaseException))
