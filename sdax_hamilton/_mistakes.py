"""Has the refusal of an ordinary mistake name its fix, and point at the user's own line."""

import dis
import functools
import inspect
import sys
import traceback
import warnings
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from sdax_hamilton._frames import is_machinery, is_worth_showing
from sdax_hamilton._wording import did_you_mean
from sdax_hamilton.errors import report_of

P = ParamSpec("P")
T = TypeVar("T")

_RAISE = dis.opmap["RAISE_VARARGS"]
_REFUSAL = "__sdax_refusal__"
"""Marks one whose frames are gone, for the outer call when one public method calls another."""


def drop_our_frames(error: BaseException) -> None:
    """If it is a refusal of ours, have a bare `raise` show only the lines of the caller.

    One that the user's code raised keeps its frames, and so does one that no `raise` meant.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or report_of(error) or any(map(is_worth_showing, frames)):
        return
    if _REFUSAL in vars(error) or last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE:
        vars(error)[_REFUSAL] = True
        error.__traceback__ = None


def refuses_plainly(function: Callable[P, T]) -> Callable[P, T]:
    """For a public sync function. It also offers the keyword that a misspelt one is near."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError) as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:  # It was never entered.
                vars(error)[_REFUSAL] = True
                error.args = (f"{error}{_nearest_keyword(function, kwargs, str(error))}",)
            drop_our_frames(error)
            raise

    return call


def _nearest_keyword(function: Callable[..., Any], given: dict[str, Any], message: str) -> str:
    known = inspect.signature(function).parameters
    near = "".join(did_you_mean(name, known) for name in given if name not in known)
    return f".{near}" if near and "Did you mean" not in message else ""  # Python 3.13 says it too.


def decorator_of_keywords(example: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """For one of our decorators, which may be written bare, or be given a function by position."""

    def guard(decorator: Callable[P, T]) -> Callable[P, T]:
        plain = refuses_plainly(decorator)

        @refuses_plainly
        @functools.wraps(decorator)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            if args:
                raise TypeError(f"@{decorator.__name__} takes only keywords. Write {example}.")
            return plain(*args, **kwargs)

        return call

    return guard


def by_position(method: str, *, takes_outputs: bool = True) -> TypeError:
    """For inputs that were passed with no keyword."""
    outputs = '["output"], ' * takes_outputs
    note = "" if takes_outputs else " A plan got its outputs from prepare."
    example = f'{method}({outputs}inputs={{"name": value}})'
    return TypeError(f"{method} takes inputs by keyword. Write {example}.{note}")


class EndsOnlyAsync:
    """Names the fix for `with` and `close()` on what can only be ended with `await`."""

    if not TYPE_CHECKING:  # A type checker should go on reporting these.

        def __enter__(self) -> None:
            raise TypeError("Cleanup is awaited, so write `async with` in place of `with`.")

        def __exit__(self, *_: object) -> None:
            """Python looks for it before it calls `__enter__`."""

        @property
        def close(self) -> None:
            # With this error, `hasattr` says that there is none to code that closes what it can.
            name = type(self).__name__.lower()
            raise AttributeError(
                f"Cleanup is awaited, so there is no close(). Write `await {name}.aclose()` to "
                f"commit, or `await {name}.abort()` to roll back."
            )


def warn_the_user(message: str) -> None:
    """Warn at the line that called into this package, however many of our calls lie between."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and is_machinery(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
