"""Knows a class that was only made again, as when its module is reloaded or its cell run again.

Such twins are one type to the user. `%autoreload` leaves both in use: it gives the old class the
new code, but a module that imported the old one by name keeps it, while instances get the new one.
"""

import inspect
from collections.abc import Iterable
from enum import Enum
from types import CodeType


def inherits_a_twin(cls: type, others: Iterable[type]) -> bool:
    """Whether the class, or one of its bases, is a twin of one of the others."""
    return any(_are_twins(base, other) for other in others for base in cls.__mro__)


def _are_twins(one: type, other: type) -> bool:
    return (
        one.__qualname__ == other.__qualname__
        and one.__module__ == other.__module__
        # A function makes a different class on each call. The members of twin enums are unequal,
        # so a node that compared them would go wrong in silence.
        and "<locals>" not in one.__qualname__
        and not issubclass(one, Enum)
        and _definition(one) == _definition(other)
    )


def _definition(cls: type) -> list[object]:
    """Its fields and methods, and those of its bases. Python adds other attributes as it likes."""
    return [
        (
            base.__qualname__,
            list(getattr(base, "_fields", None) or inspect.get_annotations(base)),
            {name: _code(f.__code__) for name, f in vars(base).items() if inspect.isfunction(f)},
        )
        for base in cls.__mro__
    ]


def _code(code: CodeType) -> object:
    constants = [_code(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return code.co_code, code.co_names, constants
