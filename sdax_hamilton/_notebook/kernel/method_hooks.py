"""Puts a function around a method of the shell or the kernel, where they offer no hook."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Undo = Callable[[], None]


def wrap(owner: object, name: str, around: Callable[..., Any]) -> Undo:
    """Have the method call `around(original, ...)`, until the result is called."""
    original, was_own = getattr(owner, name), name in vars(owner)
    is_active = True

    # A kernel reads the signatures of its own methods.
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs) if is_active else original(*args, **kwargs)

    def undo() -> None:
        # If someone has wrapped ours since, it has to stay, and only passes calls on.
        nonlocal is_active
        is_active = False
        if getattr(owner, name) is wrapper:
            setattr(owner, name, original) if was_own else delattr(owner, name)

    setattr(owner, name, wrapper)
    return undo


async def result_of(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a method of a kernel, which may be sync or async as its class pleases."""
    result = method(*args, **kwargs)
    return await result if inspect.isawaitable(result) else result
